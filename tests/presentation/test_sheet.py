import re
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
    assert_allclose((abs(line["weight"]) + abs(line["year"]))[:3], line["Gross adjustment"][:3], atol=1e-9)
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


def test_the_pooled_rows_show_their_range_and_their_commonest_level(sheet):
    data = {"x": [1, 2, 3, 7], "g": ["a", "b", "b", "c"], "y": [10.5, 20, 90, 10]}
    lines = sheet(nf.knn("y ~ .", data, k=4), {"x": 1, "g": "a"}, top=1, level=None).lines
    assert [lines[name][-1][0] for name in "xgy"] == ["2 to 7", "mostly b", "40.00"]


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


def reasons_on(page):
    """The label and the figure of each line in the list of reasons."""
    lines = re.findall(r"<li.*?</li>", page.html, re.DOTALL)
    pieces = [[text.strip() for text in re.split("<.*?>", line) if text.strip()] for line in lines]
    return [each[0] for each in pieces], figures(pieces)


def test_the_reasons_lead_from_the_average_to_the_prediction():
    model = nf.knn("mpg ~ . - name", CARS, k=10)
    labels, steps = reasons_on(model.sheet(CARS[:1]))
    main = model.reasons(CARS[:1])
    assert labels == ["Typical mpg", *main["column"], "3 other columns", "Predicted mpg"]
    assert_allclose(steps[1:5], main["effect"], atol=0.01)
    assert steps[0] == pytest.approx(model.predict(CARS).mean(), abs=0.005)
    assert steps[:-1].sum() == pytest.approx(steps[-1])


@pytest.mark.parametrize(
    ("options", "decision", "rule"),
    [
        ({"threshold": 0.2}, "bad", "The probability of bad is 25.0%, which reaches the threshold of 20%."),
        ({"threshold": 0.3}, "ok", "The probability of bad is 25.0%, which is below the threshold of 30%."),
        ({"costs": {("bad", "ok"): 9}}, "bad", "lowest expected cost: 0.75, against 2.25 for ok."),
    ],
)
def test_a_decision_is_shown_with_its_rule_and_is_what_the_page_explains(options, decision, rule):
    model = nf.knn("y ~ x", {"x": [1, 2, 3, 4], "y": ["ok", "ok", "ok", "bad"]}, k=4)
    page = model.sheet({"x": 2}, level=None, **options).html
    assert f'<p class="answer">{decision}</p>' in page and rule in page and f"Vote for {decision}" in page


SALES = {
    "sold": np.array(["2020-01-05", "2021-06-30", "2022-03-01", "2023-11-11"], "M8[ns]"),
    "area": [100, 100, 120, 130],
    "lat": [50, 50, 50.01, 50],
    "lon": [8, 8, 8, 7.9],
    "price": [10.5, 20, 30, 40],
}
HOUSE = {"sold": "2021-06-30", "area": 100, "lat": 50, "lon": 8}


@pytest.mark.parametrize("predictors", [".", "area + geo(lat, lon)"])
def test_dates_distances_and_suspect_comparables_are_shown(sheet, predictors):
    page = sheet(nf.knn(f"price ~ {predictors}", SALES, k=4, time="sold"), HOUSE, level=None)
    cells = zip(page.lines["sold"][1:], page.lines["location"][1:], page.rows[0][2:])
    shown = {date[0]: (place[0].replace("\xa0", " "), heading[0]) for date, place, heading in cells}
    assert page.lines["sold"][0] == ["2021-06-30"]
    assert shown["2022-03-01"][0] == "1.11 km N" and shown["2023-11-11"][0] == "7.15 km W"
    assert [date for date in sorted(shown) if "Later" in shown[date][1]] == ["2022-03-01", "2023-11-11"]
    assert [date for date in sorted(shown) if "Identical" in shown[date][1]] == ["2020-01-05", "2021-06-30"]
    assert "svg" in {tag for tag, _ in page.tags}


def test_a_subject_without_a_place_gets_no_distances_and_no_map(sheet):
    page = sheet(nf.knn("price ~ .", SALES, k=2), HOUSE | {"lat": None}, level=None)
    assert [cell[0] for cell in page.lines["location"][1:]] == ["unknown"] * 2
    assert "svg" not in {tag for tag, _ in page.tags}


@pytest.mark.parametrize(("k", "n_columns", "has_rest"), [(6, 6, False), (8, 8, False), (9, 5, True)])
def test_every_comparable_has_a_column_if_they_all_fit(k, n_columns, has_rest):
    page = nf.knn("mpg ~ weight + acceleration", CARS, k=k).sheet(CARS[:1]).html
    assert (page.count("<small>Comparable"), "more</small>" in page) == (n_columns, has_rest)


def test_without_a_path_a_notebook_shows_the_same_table_as_the_file(tmp_path, read_page):
    model = nf.knn("mpg ~ weight", CARS, k=3, keep="name")
    car = {"weight": 2800, "name": "<script>$x$</script>"}
    assert model.sheet(car, tmp_path / "sheet.html") is None
    page = model.sheet(car)
    assert page.html == (tmp_path / "sheet.html").read_text(encoding="utf-8")
    (tmp_path / "cell.html").write_text(page._repr_html_(), encoding="utf-8")
    cell = read_page(tmp_path / "cell.html")
    assert cell.rows == read_page(tmp_path / "sheet.html").rows
    assert car["name"] in cell.text and "script" not in dict(cell.tags)
    assert "mathjax_ignore" in cell.tags[0][1]["class"]


def test_in_a_notebook_every_style_is_nested_in_the_sheets_own_selector():
    shown = nf.knn("mpg ~ weight", CARS, k=3).sheet(CARS[:1])._repr_html_()
    [style] = re.findall("<style>(.*?)</style>", shown, re.DOTALL)
    outermost = re.sub(r"\{[^{}]*\}", "", style).strip()
    assert re.fullmatch(r":is\(\.nearfit-sheet, #nearfit-sheet\) \{[^{}]*\}", outermost)
    assert set(re.findall(r"var\((--[\w-]+)", style)) <= set(re.findall(r"(--[\w-]+):", shown))


@pytest.mark.parametrize("response", ["log(mpg)", "factor(cylinders)"])
def test_a_subject_for_which_no_row_qualifies_gets_its_estimate_and_reasons_alone(sheet, response):
    model = nf.knn(f"{response} ~ weight + year", CARS[::4], comparables=6, same="origin")
    assert sheet(model, CARS[:1]).text.count("Comparable ") == 6
    page = sheet(model, CARS[:1].with_columns(origin=9))
    assert "None of the 98 known cases has the same origin." in page.text and "Main reasons" in page.text
    assert page.lines["weight"] == [["3504"]] and "× Weight" not in page.lines


def test_the_textbook_method_does_not_claim_that_its_last_resort_qualifies():
    model = nf.knn("mpg ~ weight", CARS, k=3, same="origin")
    assert "cases to have the same origin" in model.sheet(CARS[:1]).html
    page = model.sheet(CARS[:1].with_columns(origin=9)).html
    assert "most similar ones regardless" in page and "cases to have" not in page
