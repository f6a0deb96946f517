from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

CARS = nf.read_table(Path(__file__).parents[2] / "examples/auto.csv")
LOCAL = {"k": 30, "aggregate": nf.LocalPolynomial(degree=1), "weights": "tricube", "keep": "name"}


@pytest.fixture
def sheet(tmp_path, read_page):
    def write(model, new, **options):
        model.sheet(new, tmp_path / "sheet.html", **options)
        page = read_page(tmp_path / "sheet.html")
        page.lines = {row[0][0]: row[1:] for row in page.rows if row[0]}
        return page

    return write


def figures(cells):
    texts = (cell[-1].replace("\N{MINUS SIGN}", "-").replace(",", "").rstrip("%") for cell in cells)
    return np.array([float(text or 0) for text in texts])


def test_the_printed_figures_add_up_to_the_last_digit(sheet):
    model, new = nf.knn("mpg ~ weight + year + I(year^2)", CARS[1:], **LOCAL), CARS[:1]
    page = sheet(model, new, top=3)
    line = {label: figures(cells[1:]) for label, cells in page.lines.items()}
    assert_allclose(line["weight"] + line["year"], line["Net adjustment"], atol=1e-9)
    assert_allclose(line["mpg"] + line["Net adjustment"], line["Adjusted mpg"])
    assert line["× Weight"].sum() == pytest.approx(100)
    assert line["= Contribution"].sum() == pytest.approx(model.predict(new)[0].round(2))
    heaviest = model.explain(new, top=3).sort("weight", descending=True)
    assert_allclose(line["Adjusted mpg"][:3], heaviest["adjusted"], atol=0.005)
    assert [cell[0] for cell in page.rows[0][2:5]] == [
        f"Comparable {i}{n}" for i, n in enumerate(heaviest["name"], 1)
    ]
    assert all(f"{limit:.2f}" in page.text for limit in model.predict_interval(new)[0])
    assert "Unfamiliar" not in page.text


@pytest.mark.parametrize("response", ["log(weight)", "log10(weight)", "log1p(weight)"])
def test_a_logged_response_is_in_its_own_units_with_percentages(sheet, response):
    model, new = nf.knn(f"{response} ~ mpg + year", CARS[1:], **LOCAL), CARS[:1]
    page = sheet(model, new)
    line = {label: figures(cells[1:]) for label, cells in page.lines.items()}
    factors = (1 + line["mpg"] / 100) * (1 + line["year"] / 100)
    assert_allclose(line["weight"] * factors, line["Adjusted weight"], rtol=2e-3)
    total = line["= Contribution"].sum() + figures(page.lines["For averaging logarithms, not amounts"])
    assert total == figures(page.lines["Predicted weight"]) == model.predict(new, scale="original").round()


def test_classes_add_up_to_a_probability_and_users_text_stays_text(sheet):
    names = ["<script>alert(1)</script>", "{{ 7 * 7 }}\u202e", "</title><img src=x>"]
    data = {names[0]: names[1:] * 20, names[1]: np.arange(40.0) ** 2, names[2]: [names[0]] * 40}
    model = nf.knn(names[0], data, k=7, keep=names[2])
    page = sheet(model, {names[1]: [3, 1e6], names[2]: names[::2]}, of_class=names[2])
    chance = model.predict_proba({names[1]: 1e6})[0, model.classes.tolist().index(names[2])]
    assert figures(page.lines["= Contribution"][1:]).sum() == pytest.approx(100 * chance, abs=0.05)
    assert not {tag for tag, _ in page.tags} & {"script", "link", "a", "img"}
    assert names[0] in page.text and r"{{ 7 * 7 }}\u202e" in page.text
    assert (sum(tag == "article" for tag, _ in page.tags), page.text.count("Unfamiliar")) == (2, 1)


def test_the_pooled_rows_show_their_mean_and_their_commonest_level(sheet):
    data = {"x": [1, 2, 3, 7], "g": ["a", "b", "b", "c"], "y": [10.5, 20, 90, 10]}
    lines = sheet(nf.knn("y ~ .", data, k=4), {"x": 1, "g": "a"}, top=1, level=None).lines
    assert [lines[name][-1][0] for name in "xgy"] == ["4", "mostly b", "40.00"]


def test_a_median_says_why_it_is_not_the_sum(sheet):
    model = nf.knn("y ~ x", {"x": [1, 2, 3], "y": [10, 20, 90]}, k=3, aggregate="median")
    page = sheet(model, {"x": 2}, level=None)
    assert figures(page.lines["For using median in place of the mean"]) == -20


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [(CARS, {}, "1 to 200 rows"), (CARS[:0], {}, "1 to 200 rows"), (CARS[:1], {"top": 9}, "Choose 1 to 8")],
)
def test_what_does_not_fit_is_refused(new, options, message, tmp_path):
    with pytest.raises(nf.NearfitError, match=message):
        nf.knn("mpg ~ weight", CARS, k=3).sheet(new, tmp_path / "sheet.html", **options)
    assert not any(tmp_path.iterdir())


def test_a_kept_column_of_vectors_is_passed_over(sheet):
    cars = CARS.with_columns(photo=np.ones((len(CARS), 3)))
    page = sheet(nf.knn("mpg ~ weight", cars, 5, keep=["name", "photo"]), cars[:1])
    assert page.lines == sheet(nf.knn("mpg ~ weight", CARS, 5, keep="name"), CARS[:1]).lines


def test_a_set_of_one_class_claims_no_confidence_about_its_row(tmp_path):
    x = np.arange(400.0)
    model = nf.knn("y ~ x", {"x": x, "y": np.where(x < 200, "low", "high")}, k=10)
    new = {"x": 197.2}
    assert model.predict_proba(new).max() == pytest.approx(0.7) and model.predict_set(new).sum() == 1
    model.sheet(new, tmp_path / "sheet.html")
    page = (tmp_path / "sheet.html").read_text(encoding="utf-8")
    assert "90% set: <b>low</b>" in page and "70.0%" in page and "Over all rows" in page
    assert "confidence" not in page
