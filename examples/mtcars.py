"""Regression by the mean of three neighbours, other ways to combine them, and the linear model."""

from pathlib import Path

import nearfit as nf

FORMULA = "mpg ~ disp + hp + wt"

cars = nf.read_table(Path(__file__).with_name("mtcars.csv")).sample(fraction=1, shuffle=True, seed=1)
train, test = cars.head(25), cars.tail(7)

# Unscaled, displacement (in the hundreds) drowns out weight (1.5 to 5.4).
scores = nf.knn(FORMULA, train, k=3, scale=False).evaluate(test)
print(scores)
scores.plot("mtcars_predictions.png")

variants = {
    "mean": {},
    "inverse distance": {"weights": "distance"},
    "Gaussian kernel": {"weights": "gaussian"},
    "median": {"aggregate": "median"},
    "trimmed mean": {"aggregate": nf.TrimmedMean(0.2)},
    "harmonic mean": {"aggregate": "harmonic"},
    "upper quartile": {"aggregate": nf.Quantile(0.75)},
    "local line": {"aggregate": nf.LocalPolynomial(degree=1)},
}
print("\nMean absolute error with five neighbours, on scaled columns")
for name, options in variants.items():
    print(f"  {name:<18}{nf.knn(FORMULA, train, k=5, **options).evaluate(test).mae:.2f}")
print(f"  {'linear model':<18}{nf.lm(FORMULA, train).evaluate(test).mae:.2f}\n")

# Seven test cars settle nothing. Folds score all 32, and the verdict says how far to trust the result.
comparison = nf.compare(FORMULA, cars, folds=4, k=3)
print(comparison)
comparison.plot("mtcars_comparison.png")
