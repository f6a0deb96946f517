"""The engine for a graphics card, in Triton on PyTorch. Only `device="cuda"` imports it.

1. `rounding` centres and scales the points, and rounds them to float16.
2. One pass on the tensor cores estimates every distance, and keeps only the least in each *bundle* of
   consecutive rows.
3. Each query's best bundles are reopened, and their best rows are measured as `space` defines it.
4. The answer stands if a bound on the rounding shows that no row which was shut out is as near as the k-th.
   Otherwise the query is tried with more bundles, and in the end is left to the processor.

`part` takes steps 2 to 4 with the `kernels`. `engine` feeds it as many rows and queries as the card has room
for, and `resident` lets an `Index` keep its rows on the card alone.
"""
