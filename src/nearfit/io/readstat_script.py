"""This script reads a file of Stata, SPSS or SAS, apart from the user's process.

ReadStat is C, and some damaged files crash it. Run as `python readstat_script.py FILE FORMAT BLOCK_CELLS
[ENCODING]`, this pickles to standard output a dict of facts about the file, and then each block of rows.
"""

import pickle
import sys
from functools import partial


def main(file: str, suffix: str, block_cells: str, encoding: str | None = None) -> None:
    import pyreadstat

    read = partial(
        getattr(pyreadstat, f"read_{suffix}"),
        file,
        output_format="polars",
        disable_datetime_conversion=True,  # pyreadstat knows few formats, and takes 30 hours for 06:00
        **({"encoding": encoding} if encoding else {}),
    )
    _, metadata = read(metadataonly=True)
    facts = {
        "labels": metadata.variable_value_labels,
        "ordinal": [column for column, measure in metadata.variable_measure.items() if measure == "ordinal"],
        "formats": metadata.original_variable_types,
        "n_rows": metadata.number_rows or 0,
    }
    pickle.dump(facts, sys.stdout.buffer)
    block_rows = int(block_cells) // max(metadata.number_columns, 1) + 1
    n_done = 0
    while True:
        cells, _ = read(row_offset=n_done, row_limit=block_rows)
        if len(cells) or not n_done:
            pickle.dump(cells, sys.stdout.buffer)
        n_done += len(cells)
        if len(cells) < block_rows:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
