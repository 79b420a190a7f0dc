"""The bytes of a file or stream, within a size limit, and the text in them."""

import gzip
import io
import mmap
import os
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

from sigmahat._support.checks import check_memory
from sigmahat._support.notes import Note
from sigmahat.exceptions import FileFormatError, ParameterError

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]
Bytes: TypeAlias = bytes | mmap.mmap

# A file is held as bytes, as columns and as an array, and then there is the fit.
_COPIES = 4
_CHUNK_BYTES = 1 << 24
# After any byte-order mark. A table has too few letters to guess other code pages by.
_ENCODINGS = ["utf-8", "cp1252"]


@dataclass(frozen=True, eq=False)
class Content:
    """Bytes, and the file that they are mapped from, which polars reads uncopied."""

    data: Bytes
    path: Path | None = None


def read_content(source: Source) -> Content:
    """Return the bytes of a file, a stream or ``"-"``, unpacked if gzipped."""
    try:
        if not isinstance(source, str | os.PathLike):
            content = Content(_drain(source))
        elif str(source) == "-":
            content = Content(_drain(sys.stdin.buffer))
        else:
            content = _open(Path(source).expanduser().absolute())
        if content.data[:2] == b"\x1f\x8b":
            return Content(_drain(gzip.GzipFile(fileobj=io.BytesIO(content.data))))
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileFormatError(
            f"Cannot read {str(source)!r}: {reason}. Check the path and the file."
        ) from None
    return content


def _open(path: Path) -> Content:
    size = path.stat().st_size
    check_size(size)
    with path.open("rb") as stream:
        if size < _CHUNK_BYTES:  # as is a pipe, whatever it holds
            return Content(_drain(stream))
        return Content(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), path)


def _drain(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk.encode() if isinstance(chunk, str) else chunk)
        size += len(chunk)
        check_size(size)
    return b"".join(chunks)


def check_size(n_bytes: float) -> None:
    """Refuse data past the input limit, a quarter of the memory budget."""
    check_memory(
        _COPIES * n_bytes,
        f"Reading {n_bytes / 1e6:,.0f} MB or more",
        "Pass fewer rows or columns",
    )


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[Note]]:
    """Return text as UTF-8, and a note if another encoding was inferred."""
    from bs4.dammit import UnicodeDammit  # slow to import, and a large file may skip it

    if encoding or not data:
        try:
            return data.decode(encoding or "ascii").encode(), []
        except (LookupError, UnicodeError) as error:
            raise ParameterError(
                f"Cannot read the text as {encoding!r} ({error}). Give an `encoding` "
                "such as utf-8 or cp1251."
            ) from None
    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text, name = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    is_guess = decoded.contains_replacement_characters
    if is_guess or "\0" in text[:4096] or not name.startswith(("utf", *_ENCODINGS)):
        raise FileFormatError(
            "This is not CSV, Parquet, Arrow, Excel or NumPy data. If it is text, name "
            "its `encoding`, or save it as UTF-8."
        )
    if name == "utf-8":
        return data, []
    note = Note("encoding", f"Read the text as {name}; `encoding` chooses otherwise.")
    return text.encode(), [note]


def damaged(kind: str, error: BaseException, hint: str = "") -> FileFormatError:
    reason = str(error).strip().partition("\n")[0]
    return FileFormatError(
        f"Cannot read this as {kind} data: {reason!r}. {hint}Save it again, or as CSV."
    )
