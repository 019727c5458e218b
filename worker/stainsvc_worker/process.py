"""One worker process: a Celery solo worker. Its supervisor starts it with ``python -m``.

It reads its settings as one line of JSON from standard input, and stops when that is closed. So it stops
however its supervisor ends, on any system.
"""

import json
import os
import signal
import socket
import sys
import threading
import warnings

from celery import signals
from celery.exceptions import SecurityWarning

from stainsvc.base.chores import repeating
from stainsvc.base.logs import log, start_logging
from stainsvc.base.version import SOFTWARE
from stainsvc.catalog.database import now
from stainsvc.catalog.workers import WorkerFacts
from stainsvc.pipeline.rendering import load_kernels
from stainsvc.service.broker import TASK
from stainsvc.service.config import Config
from stainsvc.service.context import Service
from stainsvc_worker.pulse import BEAT_SECONDS, Pulse
from stainsvc_worker.tasks import Worker

_LOOK_SECONDS = 10
_GPU_LOOK_SECONDS = 0.5  # the message about its work may go to a worker that has to leave it
_ORPHAN_SECONDS = 30  # to stop by itself, after which there may be no supervisor left to kill it


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    # On Windows, waiting on standard input itself would block every library that loads afterwards.
    lifeline = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    config = Config.model_validate(orders["config"])
    start_logging(config.log_level)
    warnings.simplefilter("ignore", SecurityWarning)  # about root and pickle; messages here are empty JSON
    facts = WorkerFacts(
        **orders["worker"], host=socket.gethostname(), pid=os.getpid(), software=SOFTWARE, started_at=now()
    )
    with Service(config) as service:
        pulse = Pulse(service, facts)
        worker = Worker(service, pulse)
        app = service.broker.app

        def look_for_work() -> None:  # Celery takes only a plain function
            worker.look_for_work()

        app.task(name=TASK)(look_for_work)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # which tells Celery to leave ours alone
        signals.worker_shutting_down.connect(lambda **_: pulse.stopping.set(), weak=False)
        threading.Thread(target=_stop_at_end_of_input, args=[lifeline, pulse], daemon=True).start()
        load_kernels()
        look_seconds = _GPU_LOOK_SECONDS if facts.has_gpu else _LOOK_SECONDS
        with repeating("pulse", BEAT_SECONDS, pulse.beat), repeating("look", look_seconds, worker.look_unasked):
            log("worker_started", worker=facts.name, threads=facts.threads, device=facts.device)
            alone = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
            app.Worker(hostname=facts.name, pool="solo", concurrency=1, quiet=True, **alone).start()
            worker.wait_until_idle()


def _stop_at_end_of_input(lifeline: int, pulse: Pulse) -> None:
    while os.read(lifeline, 1):
        pass
    pulse.stopping.set()
    signal.raise_signal(signal.SIGTERM)
    threading.Event().wait(_ORPHAN_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    main()
