"""Run as `python readstat_script.py FILE FORMAT BLOCK_CELLS [ENCODING]`, apart from the user's process.

ReadStat is C, and some damaged files crash it. This pickles to standard output the value labels, the ordinal
columns and the number of rows, and then each block of rows.
"""

import pickle
import sys
from functools import partial


def main(file: str, suffix: str, block_cells: str, encoding: str | None = None) -> None:
    import pyreadstat

    read = partial(getattr(pyreadstat, f"read_{suffix}"), file, output_format="polars", encoding=encoding)
    _, facts = read(metadataonly=True)
    ordinal = [column for column, measure in facts.variable_measure.items() if measure == "ordinal"]
    pickle.dump((facts.variable_value_labels, ordinal, facts.number_rows or 0), sys.stdout.buffer)
    block_rows, done = int(block_cells) // max(facts.number_columns, 1) + 1, 0
    while True:
        cells, _ = read(row_offset=done, row_limit=block_rows)
        if len(cells) or not done:
            pickle.dump(cells, sys.stdout.buffer)
        done += len(cells)
        if len(cells) < block_rows:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
