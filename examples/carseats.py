"""Categories in a linear model, and a table on which the line is hard to beat."""

from pathlib import Path

import nearfit as nf

stores = nf.read_table(Path(__file__).with_name("carseats.csv"))

larger = nf.lm("Sales ~ Price + Urban + US", stores)
print(larger.summary())

# Whether a store is urban adds nothing.
smaller = nf.lm("Sales ~ Price + US", stores)
print(nf.anova(smaller, larger), smaller.confint(), sep="\n\n")
smaller.plot("carseats_diagnostics.png")

model = nf.knn("Sales ~ .", stores)
print(model.column_weights, end="\n\n")
model.column_weights.plot("carseats_weights.png")

print(nf.compare("Sales ~ .", stores, test=0.25))
