"""Files, formulas, folds, and the frozen encodings from a table to a matrix."""
