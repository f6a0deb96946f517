import numpy as np
import pytest

import nearfit as nf

NAMES = ["<script>alert(1)</script>", r"$\bad$", "[red]{{ 7 * 7 }}"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return {NAMES[0]: rng.choice(NAMES, 40), NAMES[1]: rng.normal(size=40), NAMES[2]: rng.normal(size=40)}


@pytest.mark.parametrize(("response", "n_pictures"), [(NAMES[0], 11), (NAMES[1], 11)])
def test_the_page_is_whole_in_itself_and_users_text_stays_text(
    data, response, n_pictures, tmp_path, read_page
):
    comparison = nf.compare(response, data, test=0.3)
    comparison.report(tmp_path / "report.html")
    page = read_page(tmp_path / "report.html")
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == ["data", "models", "k", "weights", "effects", "predictions", "linear"]
    assert page.text.index(comparison.verdict) < page.text.index("The data")
    assert all(name in page.text for name in NAMES)
    assert not {tag for tag, _ in page.tags} & {"script", "link", "a"}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert [source[:15] for source in sources] == ["data:image/png;"] * n_pictures


def test_a_bad_path_is_refused(data, tmp_path):
    with pytest.raises(nf.NearfitError, match="there is no folder"):
        nf.compare(NAMES[1], data, test=0.3).report(tmp_path / "absent/report.html")
