"""The ``sigmahat`` command. Nothing numerical is imported until a command runs."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Annotated

from cyclopts import App, CycloptsError, Group, Parameter

import sigmahat as sh
from sigmahat.cli.apt import apt
from sigmahat.cli.clean import clean
from sigmahat.cli.compare import compare
from sigmahat.cli.fit import fit
from sigmahat.cli.graph import graph
from sigmahat.cli.outliers import outliers
from sigmahat.cli.portfolio import portfolio
from sigmahat.cli.risk import risk
from sigmahat.cli.study import study
from sigmahat.cli.terminal import complain

BAD_INPUT = 2
INTERRUPTED = 130
# More than the imports create. To sweep those, now and at exit, finds no garbage.
_OBJECTS_BETWEEN_SWEEPS = 1_000_000

_COMMANDS: list[Callable[..., None]] = [
    fit,
    outliers,
    clean,
    graph,
    portfolio,
    risk,
    apt,
    compare,
    study,
]

app = App(
    name="sigmahat",
    help=(
        "Covariance you can trust on real data: wide, dirty and incomplete.\n\n"
        "Try: sigmahat fit --example wine"
    ),
    version=sh.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)


@app.meta.default
def _launch(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    scheduler: Annotated[
        str | None,
        Parameter(
            group=Group("Cluster", sort_key=8),
            help="The address of a Dask scheduler, to send parallel work to.",
        ),
    ] = None,
) -> None:
    with ExitStack() as stack:
        if scheduler is not None:
            from sigmahat._support.parallel import cluster

            stack.enter_context(cluster(scheduler))
        app(tokens, exit_on_error=False, print_error=False)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code: 0 done, 2 bad input or usage."""
    if arguments is None:  # the process is ours
        gc.set_threshold(_OBJECTS_BETWEEN_SWEEPS)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: complain("warning", text)
            app.meta(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        error.verbose = False
        complain("error", f"{error} See --help.")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (sh.SigmahatError, OSError) as error:
        complain("error", error)
        return BAD_INPUT
    return 0
