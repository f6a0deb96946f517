"""R's formula language, read without ever running code.

Text becomes a tree (`syntax`), and the tree's outer operators become `terms`. Each operand is a
`variable`, which `evaluation` computes from a table with the closed set of operators in `values`
and the `functions`.
"""

from nearfit.formula.terms import Terms, read_formula, read_one_sided
from nearfit.formula.variable import Variable

__all__ = ["Terms", "Variable", "read_formula", "read_one_sided"]
