"""The `stainsvc` command."""

import gc
import logging
import os
import signal
import sys
from typing import Annotated

import typer

from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.base.version import SOFTWARE
from stainsvc.cli import (
    augment,
    db,
    demo,
    doctor,
    evaluate,
    fit,
    inspect,
    jobs,
    model,
    model_tools,
    normalize,
    plugins,
    purge,
    qupath,
    report,
    segmentation,
    serve,
    submit,
    template,
    token,
    trace,
    train,
    worker,
)
from stainsvc.cli.listing import Listing, add_commands
from stainsvc.cli.terminal import say
from stainsvc.cli.wildcards import expand_wildcards

app = typer.Typer(
    cls=Listing,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
model.app.command()(model_tools.distill)
model.app.command("import")(model_tools.import_weights)
evaluate.app.command()(segmentation.segmentation)
add_commands(app, "Normalizing", normalize.normalize, report.report, inspect.inspect, plugins.plugins, demo.demo)
add_commands(app, "Normalizing", template=template.app, qupath=qupath.app)
add_commands(app, "Machine learning", train.train, fit.fit, augment.augment, model=model.app, evaluate=evaluate.app)
add_commands(app, "The service", serve.serve, worker.worker, submit.submit, trace.trace, purge.purge, doctor.doctor)
add_commands(app, "The service", jobs=jobs.app, token=token.app, db=db.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(SOFTWARE)
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Stain normalization for whole pathology slides. For research use.

    Start with `stainsvc demo`, or with `stainsvc normalize SLIDE -o OUT`.
    """


def main() -> None:
    # Our threads are the parallelism. A BLAS pool would take cores that a cluster job was not given.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up as Ctrl-C does
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("tifffile").disabled = True  # it logs the damage that we report in our own words
    gc.set_threshold(1_000_000)  # importing makes that many objects; collecting among them wastes a tenth of start-up
    try:
        app(expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else None, prog_name="stainsvc")
    except SystemExit as stop:
        if stop.code == 130:  # which is how typer ends after Ctrl-C
            say("Stopped. Nothing unfinished was published.")
        raise
    except StainsvcError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # nor is there any point in collecting on the way out
