import pytest

from nearfit.errors import NearfitError
from nearfit.formula import Variable, read_formula

NAMES = ("y", "x", "weight", "my col", "id")


def labels(text, names=NAMES, **options):
    return [":".join(v.label for v in term) for term in read_formula(text, names, **options).terms]


def test_a_bare_name_is_the_response_against_the_rest():
    assert read_formula("my col", NAMES).text == "`my col` ~ ."
    assert labels(" y ", exclude=["id"]) == ["x", "weight", "`my col`"]


def test_named_holds_only_columns_written_in_kept_terms():
    terms = read_formula("y ~ . - id + log(x) + weight", NAMES)
    assert terms.named == {"x", "weight"}
    assert terms.removed == (Variable.column("id"),)


def test_several_responses_are_all_left_out_of_the_dot():
    assert labels("cbind(y, log(x)) ~ .") == ["weight", "`my col`", "id"]


def test_spacing_does_not_make_a_new_term():
    assert labels("y~I(x**2)+I( x ^ 2.0 )+\nx:weight+weight:x") == ["I(x^2)", "x:weight"]


def test_operators_copied_from_a_pdf_are_read_but_quoted_names_are_left_alone():
    name = "a\u2212b\u02c6"
    terms = read_formula(f"y\u223cx\u2217`{name}` + I(x\u02c62) \u2212 1", ["y", "x", name])
    assert terms.text == f"y ~ x * `{name}` + I(x^2) - 1"


def test_a_column_takes_the_place_of_a_predefined_name():
    (variable,) = read_formula("y ~ I(T * pi)", ["y", "T"]).variables
    assert (variable.label, Variable(variable.source).columns) == ("I(T * pi)", ("T",))


@pytest.mark.parametrize("name", ["", ".", "TRUE", "pi", "1", "a`b\\", "a\nb", "größe", "offset(x)", "y ~ x"])
def test_any_column_name_survives_being_stored(name):
    (variable,) = read_formula("y ~ .", ["y", name]).variables
    assert Variable(variable.source).name == name


def test_wide_tables_and_long_sums_are_allowed():
    names = [f"x{i}" for i in range(5001)]
    assert labels("x0 ~ .", names) == labels("x0 ~ " + " + ".join(names[1:]), names) == names[1:]
    assert len(labels("x0 ~ .^2", names[:101])) == 5050


def test_an_error_points_at_the_place_and_offers_a_column():
    with pytest.raises(NearfitError) as refusal:
        read_formula("y ~ x + log(wieght)", NAMES)
    assert str(refusal.value).splitlines() == [
        "The table has no column 'wieght'. Did you mean 'weight'?",
        "    y ~ x + log(wieght)",
        "                ^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('y ~ open("f")', r"cannot call open\(\)"),
        ("y ~ x.__class__", "no column 'x.__class__'"),
        ("y ~ __import__('os')", "cannot hold '_'"),
        ("y ~ np.log(x)", "Did you mean 'log'"),
        ("wieght", "neither a column nor a formula.*'weight'"),
        ("~ x", "no response"),
        ("y ~", "has its end"),
        ("y ~ x ~ id", "exactly one ~"),
        ("y ~ my col", "backticks"),
        ("y ~ `my col", "never closed"),
        ("y ~ (x", r"or \)"),
        ("y ~ 2 * x", r"arithmetic in I\(\)"),
        ("y ~ 1 / x", r"arithmetic in I\(\)"),
        ("y ~ x^0.5", "whole number"),
        ("y ~ x + (1 | id)", "Random effects"),
        ("y ~ y + x", "also a predictor"),
        ("y ~ x * offset(id)", "can only be added"),
        ("y ~ x - offset(id)", "can only be added"),
        ("y ~ log(poly(x, 2))", "term of its own"),
        ("y ~ log(.)", "inside a function"),
        ("y ~ log()", "lacks an argument"),
        ("y ~ sqrt(x, 2)", "does not take"),
        ("y ~ poly(x, 26)", "from 1 to 25"),
        ("y ~ I(1 < x < 3)", "cannot be chained"),
        ("y ~ I(2)", "uses no column"),
        pytest.param("y ~ " + "(" * 5000 + "x" + ")" * 5000, "50 levels", id="deep"),
        pytest.param("y ~ " + "-" * 5000 + "x", "50 levels", id="signs"),
        pytest.param("y ~ x" + " + x" * 60_000, "200,000 characters", id="long"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(NearfitError, match=message):
        read_formula(text, NAMES)


@pytest.mark.parametrize(
    "text",
    ["x0 ~ .^2", "x0 ~ (x1 + " + " + ".join(f"x{i}" for i in range(2, 40)) + ")^99"],
    ids=["wide", "high"],
)
def test_an_explosion_of_terms_is_refused(text):
    with pytest.raises(NearfitError, match="expands too far"):
        read_formula(text, [f"x{i}" for i in range(2000)])
