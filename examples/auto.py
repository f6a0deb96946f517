"""Fuel economy: look at the table, fit lines, see what they miss, and compare them with KNN."""

from pathlib import Path

import nearfit as nf

cars = nf.read_table(Path(__file__).with_name("auto.csv"))

print(nf.correlations(cars))
nf.pairs(cars, ["mpg", "horsepower", "weight", "year"], "auto_pairs.png")

plain = nf.lm("mpg ~ . - name", cars)
print(plain.summary())
plain.plot("auto_diagnostics.png")

# The residuals bend, because a line cannot follow mpg's curve. An interaction takes much of that up.
print(nf.anova(plain, nf.lm("mpg ~ . - name + horsepower:weight", cars)), end="\n\n")

# Neighbours follow the curve without being told of it.
comparison = nf.compare("mpg ~ . - name", cars, folds=5)
print(comparison)
comparison.plot("auto_comparison.png")
