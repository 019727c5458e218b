"""`stainsvc worker`."""

import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from stainsvc.cli.options import BrokerUrl, ConfigFile, DatabaseUrl, Home, Roots, Threads

Gpus = Annotated[list[int] | None, Option("--gpu", metavar="INDEX", help="Run one worker process on this GPU instead.")]


def worker(
    home: Home = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
    broker_url: BrokerUrl = None,
    roots: Roots = None,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Processes that share the cores.  [default: 1]")
    ] = None,
    gpus: Gpus = None,
    threads: Threads = None,
) -> None:
    """Do the jobs of a service, on this machine or another.

    Roots are where the server has them, unless --root NAME=DIR says where this machine mounts one.
    """
    from stainsvc.base.chores import repeating
    from stainsvc.base.logs import start_logging
    from stainsvc.service.config import load_config
    from stainsvc.service.context import Service
    from stainsvc.service.sweeping import SWEEP_SECONDS, sweep
    from stainsvc_worker.supervisor import supervising

    config = load_config(
        config_file,
        home=home,
        database_url=database_url,
        broker_url=broker_url,
        roots=roots,
        workers=workers,
        gpus=gpus,
        threads=threads,
    )
    config = config.model_copy(update={"workers": max(config.workers, 1)})  # a server's 0 is not meant for workers
    start_logging(config.log_level)
    with suppress(KeyboardInterrupt), Service(config, create=True) as service:
        service.broker.create()
        with supervising(service), repeating("sweep", SWEEP_SECONDS, lambda: sweep(service)):
            while True:
                time.sleep(60)
