import numpy as np

import nearfit as nf
from nearfit.api.display import json_safe
from nearfit.tables.formatting import align


def test_users_text_cannot_steer_a_terminal_or_a_page():
    fit = nf.lm("y ~ g", {"y": [1, 2, 4, 3], "g": ["a", "z\x1b[2J\n<script>\u202e"] * 2})
    for result in (fit, fit.summary()):
        assert r"z\x1b[2J\n<script>\u202e" in repr(result)
        assert "&lt;script&gt;" in result._repr_html_()


def test_json_has_only_plain_finite_values():
    facts = {"a": np.array([[1, np.nan]]), 2: (np.int64(3), np.True_, -np.inf)}
    assert repr(json_safe(facts)) == "{'a': [[1.0, None]], '2': [3, True, None]}"


def test_columns_line_up_around_wide_characters():
    assert align([["東京", "1"], ["a", "22"]]) == ["東京  1", "a    22"]
