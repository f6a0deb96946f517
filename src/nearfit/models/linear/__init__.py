"""R's linear model, fitted by QR in blocks of rows, so that the model matrix is never whole in memory.

`fitting` takes four steps. It freezes a `design`, which turns any table into blocks of the model matrix.
It reduces each block to a `triangle`, and merges the triangles. It finds the `solution`, and with it all
the classical inference, from the last triangle alone. Only `refinement` and `influence` read the rows again.

A `generalized` model takes the same steps many times over. `reweighting` is the loop and `families` gives it
each step's response and weights; both work on plain arrays. `scoring` joins them to a design.

A block holds one matrix column in each of its rows, which is LAPACK's layout, and the response comes last.
"""
