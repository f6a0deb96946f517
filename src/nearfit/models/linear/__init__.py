"""R's linear model, fitted by QR in blocks of rows, so that the model matrix is never whole in memory.

`fitting` freezes a `design`, which turns any table into blocks of the model matrix. It reduces each block
to a triangle, and merges the triangles. The `solution`, and with it all the classical inference, follows from
the last triangle alone. Only `refinement`, and the robust errors and influence in `inference`, read the rows
again.

A `generalized` model takes the same steps many times over. `scoring` is the loop, and `families` gives it
each step's response and weights.

A block holds one matrix column in each of its rows, which is LAPACK's layout, and the response comes last.
"""
