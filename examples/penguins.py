"""Logistic regression against KNN: which tells a penguin's sex better, and what does each say about why?"""

from pathlib import Path

import nearfit as nf

penguins = nf.read_table(Path(__file__).with_name("penguins.csv")).drop_nulls()
shuffled = penguins.sample(fraction=1, shuffle=True, seed=0)
train, test = shuffled[:233], shuffled[233:]
formula = "sex ~ species + bill_length_mm + bill_depth_mm + body_mass_g"

logistic = nf.glm(formula, train, family="binomial")
print(logistic.summary(), logistic.odds_ratios(), sep="\n\n", end="\n\n")
logistic.plot("penguins_diagnostics.png")

# Does weight need a curve? The fall in deviance says whether a spline earns its two extra coefficients.
curved = nf.glm(formula.replace("body_mass_g", "ns(body_mass_g, df = 3)"), train, family="binomial")
print(nf.anova(logistic, curved), end="\n\n")

for name, model in {"Logistic regression": logistic, "KNN": nf.knn(formula, train)}.items():
    print(name, model.evaluate(test), sep="\n", end="\n\n")

# One split is noisy. Cross-validation scores every row, and says whether the gap is more than chance.
print(nf.compare(formula, penguins))
