"""Classification by the vote of three neighbours: score it on held-out flowers, and draw its regions."""

from pathlib import Path

import nearfit as nf

iris = nf.read_table(Path(__file__).with_name("iris.csv")).sample(fraction=1, shuffle=True, seed=1)
train, test = iris.head(120), iris.tail(30)

model = nf.knn("Species ~ .", train, k=3, scale=False)
scores = model.evaluate(test)
print(model, scores, sep="\n\n")
scores.plot("iris_scores.png")

print("\nThe neighbours that voted on the first test flower:")
print(model.explain(test.head(1)))

# Two columns can be drawn. The sepals alone separate the species less well than the petals do.
sepals = nf.knn("Species ~ Sepal.Length + Sepal.Width", train, k="auto")
print(sepals.tuning)
sepals.plot("iris_regions.png")

# With k = 1 the training flowers are nearly all right, and the test flowers show how little that means.
errors = sepals.error_curve(test)
print(errors)
errors.plot("iris_errors.png")
