"""Reading and writing tables.

`opening` tells a file's format and opens it as a `Source` of blocks of cells, and `cells` gives the columns
their types. A whole table and a stream of batches both take that one road.
"""

from nearfit.io.options import ReadOptions
from nearfit.io.reading import Batch, DataFile, Dialect, FileColumns, read_batches, read_table
from nearfit.io.writing import check_not_an_input, check_writable, write_batches, written_whole

__all__ = [
    "Batch",
    "DataFile",
    "Dialect",
    "FileColumns",
    "ReadOptions",
    "check_not_an_input",
    "check_writable",
    "read_batches",
    "read_table",
    "write_batches",
    "written_whole",
]
