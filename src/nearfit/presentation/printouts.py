"""The text that models and results print."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from nearfit.errors import first_few
from nearfit.tables.columns import level_text
from nearfit.tables.formatting import align, harmless

_SHOWN = 12
_listed = partial(first_few, limit=_SHOWN)
_BAR = 24


def model_text(facts: Mapping[str, Any]) -> str:
    """From the facts of `nearfit.models.description.describe`."""
    dropped = [(facts["n_without_response"], "without a response"), (facts["n_weightless"], "of weight 0")]
    lines = {
        "Rows": f"{facts['n_rows']:,}"
        + "".join(f"; dropped {count:,} {why}" for count, why in dropped if count),
        "Reading": "; ".join(facts["reading"]),
        "Copies": facts["n_copies"]
        and f"{facts['n_copies']:,} rows are copies of others, and are held out with them",
        "Wild target": facts["wild_rows"]
        and f"in {_listed(f'row {row}' for row in facts['wild_rows'])}, far from the rest; "
        + ("not learned from" if facts["model"] == "automatic" else "a neighbour still, but not tuned on"),
        "Classes": _listed(map(level_text, facts["classes"])),
        "Columns": _listed(facts["columns"]),
        "Left out": _listed(f"{name} (it {why})" for name, why in facts["left_out"].items()),
        "Constant": _listed(facts["constant"]),
        "Imputed": facts["imputed"] and f"{_listed(facts['imputed'])} (the median, and a flag)",
        "Kept": _listed(facts["kept"]),
        "Row weights": facts["sample_weight"],
        "Groups": facts["groups"],
        "Time": facts["time"] and f"{facts['time']}; later rows are held out from earlier ones",
    }
    if facts["model"] == "textbook":
        scored, how = facts["k_chosen_on"], "time" if facts["time"] else "leave-one-out"
        lines["k"] = facts["k"] and f"{facts['k']}" + (
            f", chosen by {how} on {scored:,} rows" if scored else ""
        )
        lines["Radius"] = facts["radius"] is not None and f"{facts['radius']:g}"
        lines["Settings"] = ", ".join(
            f"{name} {facts[name]}" for name in ("weights", "aggregate", "metric", "scale", "ties")
        )
    else:
        lines["Comparables"] = f"the nearest {facts['n_comparables']:,}, each adjusted for how it differs"
    text = [f"{facts['model'].capitalize()} KNN {facts['task']}: {harmless(facts['formula'])}"]
    text += _indented(align([(f"{name}:", line) for name, line in lines.items() if line], left=(0, 1)))
    if facts["model"] == "automatic":
        text += ["Column weights (how much each counts, against the heaviest)"]
        text += _indented(_weight_lines(facts["column_weights"]))
    return "\n".join(text)


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _weight_lines(weights: Mapping[str, float]) -> list[str]:
    rows = [(name, f"{weight:.2f}", "#" * round(weight * _BAR)) for name, weight in weights.items()]
    rest = [f"and {len(rows) - 2 * _SHOWN:,} lighter ones"] if len(rows) > 2 * _SHOWN else []
    return align(rows[: 2 * _SHOWN], left=(0, 2), gap=2) + rest
