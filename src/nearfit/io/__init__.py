"""This package reads and writes tables.

`reading` tells a file's format from its content, and that format's module opens it as a `Source` of blocks
of cells. In text files and sheets, `layout` finds the header and refuses footers. `cells` then gives the
columns their types. A whole table and a stream of batches both take these same steps.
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
