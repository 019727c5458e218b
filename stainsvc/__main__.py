from stainsvc.cli.app import main

main()
