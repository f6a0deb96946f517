"""Exact nearest neighbours: arrays in, arrays out.

A distance is defined once, in `space`: float64 differences, added up from the first column to the
last. Three engines find the same neighbours under it, bit for bit, so `planner` is free to pick the
cheapest: `direct` measures every row, `tree` skips rows by their boxes, and `scan` skips rows by an
integer estimate with a proven error bound.
"""
