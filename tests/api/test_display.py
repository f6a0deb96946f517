import re
from xml.etree import ElementTree

import numpy as np
import pytest

import nearfit as nf
from nearfit.api.display import json_safe
from nearfit.tables.formatting import align

CARS = "examples/mtcars.csv"
RESULTS = {
    "textbook": lambda: nf.knn("mpg ~ wt", CARS, k=3),
    "automatic": lambda: nf.knn("mpg ~ wt + hp", CARS),
    "tuning": lambda: nf.knn("mpg ~ wt", CARS, k=[1, 3]).tuning,
    "lm": lambda: nf.lm("mpg ~ wt", CARS),
    "summary": lambda: nf.lm("mpg ~ wt", CARS).summary(se="hc3"),
    "glm summary": lambda: nf.glm("am ~ wt", CARS, "binomial").summary(),
    "anova": lambda: nf.lm("mpg ~ wt + hp", CARS).anova(),
    "numbers": lambda: nf.lm("mpg ~ wt", CARS).evaluate(CARS, by="cyl"),
    "classes": lambda: nf.glm("am ~ wt", CARS, "binomial").evaluate(CARS),
    "comparison": lambda: nf.compare("mpg ~ wt", CARS, test=0.3),
    "correlations": lambda: nf.correlations(CARS, ["mpg", "wt"]),
}


def parsed(result):
    return ElementTree.fromstring(result._repr_html_())


@pytest.mark.parametrize("name", RESULTS)
def test_a_notebook_shows_the_printouts_words_in_tables_that_bring_no_colours(name):
    result = RESULTS[name]()
    page = parsed(result)
    printed = [word for word in repr(result).split() if not re.fullmatch("#+|---", word)]  # bars and rules
    assert " ".join(page.itertext()).split() == printed
    assert page.findall(".//table") and not page.findall(".//pre") and not page.findall(".//style")
    assert not any(re.search("color|background|font-family", each.get("style", "")) for each in page.iter())


def test_each_number_has_a_cell_under_its_heading():
    _residuals, coefficients = parsed(RESULTS["summary"]()).iter("table")
    heading, _intercept, slope = ([cell.text for cell in row] for row in coefficients.iter("tr"))
    assert dict(zip(heading[1:3], slope[1:3])) == {"Estimate": "-5.3445", "Std. Error": "0.7381"}


def test_dollar_signs_are_kept_from_mathjax():
    page = parsed(nf.correlations({"$a": [1, 2, 4], "b$": [1, 3, 2]}))
    assert {"tex2jax_ignore", "mathjax_ignore"} <= set(page.get("class").split())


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
