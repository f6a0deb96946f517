"""More neighbours mean less variance and more bias; and when KNN beats a straight line."""

import numpy as np

import nearfit as nf

parabola = nf.bias_variance(lambda x: x**2, k=[1, 5, 50, 100], at=0.9, n_datasets=250)
print(parabola)
parabola.plot("bias_variance_parabola.png")


def race(name, function, noise_columns=0):
    result = nf.bias_variance(function, domain=(-1, 1), noise_columns=noise_columns, n_datasets=50)
    print(
        f"  {name:<20}KNN {result.error.min():.3f} at k = {result.best_k:<4}line {result.linear['error']:.3f}"
    )
    return result


def wave(x):
    return x + 0.5 * np.sin(7 * x)


print("\nKNN pulls ahead as the truth bends:")
race("straight", lambda x: x).plot("bias_variance_straight.png")
race("slightly bent", lambda x: x + 0.4 * x**2)
race("a wave", wave).plot("bias_variance_wave.png")

print("\nColumns of noise undo that, because the nearest rows are no longer near in x:")
for count in (1, 3, 9, 19):
    race(f"the wave, and {count}", wave, count)
