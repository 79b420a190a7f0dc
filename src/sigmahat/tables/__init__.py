"""Reading tables as people save them, and writing results."""

from sigmahat.tables.reader import read_table
from sigmahat.tables.usable import FileTable

__all__ = ["FileTable", "read_table"]
