"""With one column, KNN is a step function, whose steps shrink as k grows."""

from pathlib import Path

import numpy as np

import nearfit as nf

boston = nf.read_table(Path(__file__).with_name("boston.csv"))

# Six of its districts, few enough to follow by hand.
six = {"lstat": [29.68, 30.59, 30.81, 34.77, 36.98, 37.97], "medv": [8.1, 5.0, 14.4, 13.8, 7.0, 13.8]}
for k in (1, 2, 5):
    model = nf.knn("medv ~ lstat", six, k=k)
    print(f"k = {k}: at lstat 32, 33 and 36, medv is", model.predict({"lstat": [32, 33, 36]}).round(2))
    model.plot(f"boston_steps_{k}.png")

print("\nA step is where two districts are equally near. They share the one place:")
print(nf.knn("medv ~ lstat", six, k=1).explain({"lstat": 32.79}))

tuned = nf.knn("medv ~ lstat", boston, k="auto")
print(tuned.tuning)
tuned.tuning.plot("boston_tuning.png")
tuned.plot("boston_curve.png")

# The same neighbours can vote on a class instead.
bands = {
    "lstat": boston["lstat"],
    "value": np.array(["low", "medium", "high"])[np.digitize(boston["medv"], [10, 14])],
}
voter = nf.knn("value ~ lstat", bands, k=6)
print("\nAt lstat 36:", dict(zip(voter.classes, voter.predict_proba({"lstat": 36})[0].round(2).tolist())))
voter.plot("boston_classes.png")
