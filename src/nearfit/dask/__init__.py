"""Dask frames as a `RowSource`, whose rows stay on the workers.

Nothing here defines a distance, a weight or a coefficient. Three ideas let the one-machine code do that:

- What depends on types and levels is learned from `examples`: a few rows that show all of them.
- What depends on every row is a sum, a QR factor or a quantile, which can be folded over the partitions.
- What depends on a query's neighbours is computed from its `candidates`, a small table that holds them all.

All work is a Dask graph with no scattered data, so Dask can redo whatever a lost worker held.
"""
