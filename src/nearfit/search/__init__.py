"""Exact nearest neighbours: arrays in, arrays out.

A distance is defined once, in `space`: float64 differences, added up from the first column to the last.
Engines only estimate distances, each within a proven error, and the `sieve` measures the few rows that the
estimates cannot rule out. So all engines find the same neighbours, bit for bit, and `planner` is free to pick
the cheapest: `direct` looks at every row, `tree` skips rows by their boxes, `scan` multiplies integers, and
`cell_scan` does so for only some of the rows. A query that one engine is too coarse for passes to a finer
one. Where a card is asked for, `gpu` has the first try.
"""
