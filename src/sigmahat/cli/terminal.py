"""What the commands show: a summary, progress and complaints."""

import re
import shutil
import signal
import sys
import textwrap
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TextIO

from sigmahat._support.wording import printable, shortened

_LIST_OF_CELLS = re.compile(r": cells \(row .* more\.$")
_MARGIN = 10
_LONGEST_CELL = 100


def section(heading: str, sentences: Iterable[str], most: int = 8) -> list[str]:
    """Return sentences as lines under a heading, cut short to keep to one screen."""
    shown = [_LIST_OF_CELLS.sub(".", sentence) for sentence in sentences]
    if len(shown) > most + 1:
        shown[most:] = [f"({len(shown) - most} more: see --json.)"]
    return [
        f"{'' if i else heading:<{_MARGIN - 1}} {sentence}"
        for i, sentence in enumerate(shown)
    ]


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Return a small table as lines, with floats to four digits; none if no rows."""
    cells = [[_cell(value) for value in row] for row in rows]
    if cells:
        cells.insert(0, list(header))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def show(lines: Iterable[str]) -> None:
    """Print lines, folded under the margin on a terminal."""
    width = shutil.get_terminal_size().columns
    for line in lines:
        text = _printable(line, sys.stdout)
        if sys.stdout.isatty():
            text = textwrap.fill(
                text, width, subsequent_indent=" " * _MARGIN, break_on_hyphens=False
            )
        print(text)


def complain(kind: str, message: object) -> None:
    text = _printable(" ".join(str(message).splitlines()), sys.stderr)
    print(f"sigmahat: {kind}: {text}", file=sys.stderr)


@contextmanager
def progress(doing: str) -> Iterator[None]:
    """Show a spinner and a clock on a terminal, and let Ctrl-C end the process.

    Compiled code never looks at Python's signals, so the process is ended without
    unwinding. Write files inside only under `replacing_together`, which handles them.
    """
    import polars  # noqa: F401  (it takes over SIGINT when first imported)

    with ExitStack() as stack:
        ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours and threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, signal.SIG_DFL)
            stack.callback(signal.signal, signal.SIGINT, before)
        if sys.stderr.isatty():
            stack.enter_context(_spinner(doing))
        yield


@contextmanager
def _spinner(doing: str) -> Iterator[None]:
    from rich import progress as rich
    from rich.console import Console

    text = rich.TextColumn("{task.description}", markup=False)
    parts = rich.SpinnerColumn(), text, rich.TimeElapsedColumn()
    with rich.Progress(*parts, console=Console(stderr=True), transient=True) as line:
        line.console.show_cursor()  # or Ctrl-C would leave it hidden
        line.add_task(_printable(doing, sys.stderr), total=None)
        yield


def _cell(value: object) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    return shortened(text, _LONGEST_CELL)


def _printable(text: str, stream: TextIO) -> str:
    """Spell out control characters, and those that the stream cannot encode."""
    encoding = stream.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)
