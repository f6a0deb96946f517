"""Whatever the text, reading and evaluating it gives an answer or a NearfitError."""

import random

import numpy as np

from nearfit.errors import NearfitError
from nearfit.formula import Variable, read_formula
from nearfit.formula.functions import FUNCTIONS
from nearfit.io.inputs import as_table
from nearfit.tables.columns import Categories

TABLE = as_table(
    {
        "y": [1.0, 3, 2, 5, 4, 7],
        "x": [1, 2, 3, 4, 5, 6],
        "z": [0.0, -1.5, None, 1e300, 2, np.inf],
        "g": ["a", "b", None, "b", "c", "c"],
        "b": [True, False, True, None, False, True],
        "o": Categories(np.array([0, 1, 1, 0, -1, 1], np.int32), ("lo", "hi", "unused"), "ordered"),
        "d": np.arange(6).astype("M8[D]"),
        "my col": [None] * 6,
    }
)
ATOMS = [
    *"yxxxzgbod.012",
    "`my col`",
    "'a'",
    '"1970-01-03"',
    "''",
    "T",
    "pi",
    "NA",
    "Inf",
    "1e999",
    "2.5",
    "1:3",
]
OPERATORS = [*"+++--**::/^<>&|", "%in%", "%%", "%/%", "==", "!=", "<=", "**"]
KEYWORDS = [*[""] * 12, "raw=", "degree=", "base=", "levels=", "ref=", "center=", "scale=", "x=", "ordered="]
NOISE = [*"()`'\"\\~,=%.$[;#\0\n²é٣\ud800", "", "1e", "((((", "!"]


def expression(rng, depth):
    kind = rng.random()
    if depth == 0 or kind < 0.25:
        return rng.choice(ATOMS)
    if kind < 0.55:
        return f"{expression(rng, depth - 1)} {rng.choice(OPERATORS)} {expression(rng, depth - 1)}"
    if kind < 0.68:
        return f"{rng.choice(['', '', 'I', 'I', '-', '!'])}({expression(rng, depth - 1)})"
    more = [
        rng.choice(KEYWORDS) + expression(rng, rng.randrange(2)) for _ in range(rng.choice([0, 0, 1, 1, 2]))
    ]
    return f"{rng.choice([*FUNCTIONS, 'c', 'cbind'])}({', '.join([expression(rng, depth - 1), *more])})"


def formula(rng):
    text = f"{expression(rng, 2) if rng.random() < 0.1 else 'y'} ~ {expression(rng, rng.randrange(1, 5))}"
    while rng.random() < 0.2:
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2) :]
    return text


def is_accepted(text):
    try:
        terms = read_formula(text, TABLE.names).frozen_by(lambda variable: variable.learn(TABLE))
    except NearfitError:
        return False
    for variable in (*terms.responses, *terms.variables, *terms.offsets):
        stored = Variable(variable.source, variable.learned)
        assert stored.label == variable.label, text
        assert all(len(column) == 3 for _, column in stored.evaluate(TABLE.take(slice(3)))), text
    return True


def test_random_text_is_read_or_refused():
    rng = random.Random(0)
    assert 500 < sum(is_accepted(formula(rng)) for _ in range(4000)) < 3500
