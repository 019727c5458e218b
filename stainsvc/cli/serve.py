"""`stainsvc serve`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stainsvc.cli.options import BrokerUrl, ConfigFile, DatabaseUrl, Home, Roots, Threads
from stainsvc.cli.terminal import say
from stainsvc.cli.worker import Gpus

if TYPE_CHECKING:
    from stainsvc.service.config import Config


def serve(
    home: Home = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="Where to listen.  [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, Option(metavar="N", help="0 takes any free one.  [default: 8000]")] = None,
    roots: Roots = None,
    watch: Annotated[list[Path] | None, Option(metavar="DIR", help="Normalize the slides that arrive here.")] = None,
    output: Annotated[Path | None, Option(metavar="DIR", help="Where results go.  [default: HOME/output]")] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Worker processes; 0 leaves the work to others.  [default: 1]")
    ] = None,
    gpus: Gpus = None,
    threads: Threads = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
    broker_url: BrokerUrl = None,
) -> None:
    """Run the service: the web pages, the HTTP API, the watched folders and workers.

    It prints a link that signs you in. The first start writes an admin token to HOME/token.
    Ctrl-C or SIGTERM stops it, and loses no job.
    """
    with suppress(KeyboardInterrupt):
        from stainsvc.service.config import load_config

        places = {"home": home, "roots": roots, "watch": watch, "output": output}
        addresses = {"host": host, "port": port, "database_url": database_url, "broker_url": broker_url}
        _run(load_config(config_file, workers=workers, gpus=gpus, threads=threads, **places, **addresses))


def _run(config: "Config") -> None:
    from stainsvc.base.chores import repeating
    from stainsvc.base.logs import start_logging
    from stainsvc.catalog.sign_ins import LINK_MINUTES
    from stainsvc.service.context import Service
    from stainsvc.service.purging.retention import expiring
    from stainsvc.service.server.listening import address_of, create_server, listen
    from stainsvc.service.server.starting import first_token, leave_address, make_folders, sign_in_link
    from stainsvc.service.server.webhooks import notifying
    from stainsvc.service.sweeping import SWEEP_SECONDS, sweep
    from stainsvc.service.watching.running import watching
    from stainsvc_worker.supervisor import supervising

    start_logging(config.log_level)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(config.host, config.port))
        make_folders(config)
        service = stack.enter_context(Service(config, create=True))
        service.register_roots()
        service.broker.create()
        token, url = first_token(service), address_of(listener)
        leave_address(config, url)
        for duty in (watching, supervising, notifying, expiring):
            stack.enter_context(duty(service))
        stack.enter_context(repeating("sweep", SWEEP_SECONDS, lambda: sweep(service)))
        server = create_server(service)
        say(f"Listening on {url}, with the API's docs at {url}/docs")
        say(f"The token is in {token}" if token else "HOME holds no working token. `stainsvc token create` makes one.")
        if link := sign_in_link(service, url):
            say(f"Open this link to sign in. It works once, within {LINK_MINUTES} minutes: {link}")
        server.run([listener])
