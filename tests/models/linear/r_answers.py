"""R's answers are stored in tests/reference, beside the scripts that made them."""

import json
import re
from functools import cache
from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

REFERENCE = Path(__file__).parents[2] / "reference"


def stored(file, topic=None):
    entries = json.loads((REFERENCE / file).read_text(encoding="utf-8"))
    return [entry for entry in entries if entry.get("topic") == topic]


@cache
def read_data(file):
    path = REFERENCE / file if (REFERENCE / file).exists() else REFERENCE.parents[1] / "examples" / file
    data = pd.read_csv(path, na_values=["?"])
    if file == "lm_mixed.csv":
        data["size"] = pd.Categorical(
            data["size"], ["small", "medium", "large", "huge", "vast"], ordered=True
        )
        data["dose"] = pd.Categorical(data["dose"], ["none", "unused", "low", "high"])
        columns = {name: data[name] for name in data}
        return columns | {"day": data["day"].to_numpy("M8[D]")}
    return data


def take(data, rows):
    return {name: data[name][rows] for name in data}


def assert_close(actual, expected, what=""):
    expected = pd.DataFrame([expected] if not isinstance(expected, list) else expected).to_numpy(float)
    assert_allclose(pd.DataFrame(list(actual)).to_numpy(float), expected, rtol=1e-8, atol=1e-10, err_msg=what)


def assert_table(table, expected):
    for name, column in expected.items():
        if name == "term":
            assert list(table[name]) == column
        else:
            assert_close(table[name], column, name)


def words(text):
    """The lines after the call, without their spacing."""
    lines = re.sub(r"\A\s*Call:.*?\n\n", "", str(text), flags=re.DOTALL).strip().splitlines()
    return [" ".join(line.split()) for line in lines]
