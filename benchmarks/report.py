"""Results as text."""

import math
import textwrap
from statistics import geometric_mean

from benchmarks.results import Figure, Ratio

NOT_ONE_RUN = "Not from one run: for tuning only."
_RATIO_HEADS = ("Case", "nearfit", "Fastest peer", "Its time", "Ratio", "Target", "Met")
_FIGURE_HEADS = ("Figure", "Value", "Target", "Met", "Note")


def progress_line(row):
    verdict = {"yes": "met", "no": "MISSED"}.get(_verdict(row), _verdict(row))
    if isinstance(row, Figure):
        return f"{row.case}: {_value(row)}  {_bounds(row)}  {verdict}  {row.note}".rstrip()
    times = f"{_duration(row.ours)} against {_duration(row.rival)}, {row.rival_name}"
    field = textwrap.indent(textwrap.fill(_field(row), 150), "    ") if len(row.field) > 1 else ""
    return f"{row.case}: {_ratio_text(row)}  {times}  {verdict}\n{field}".rstrip()


def suite_text(name, rows, mean_target, has_reused_times):
    ratios = sorted((row for row in rows if isinstance(row, Ratio)), key=lambda row: row.ratio)
    figures = [row for row in rows if isinstance(row, Figure)]
    parts = [f"## {name}", *([NOT_ONE_RUN] if has_reused_times else [])]
    if ratios:
        parts += [_table(_RATIO_HEADS, map(_ratio_cells, ratios)), _mean_text(ratios, mean_target)]
    if figures:
        parts.append(_table(_FIGURE_HEADS, map(_figure_cells, figures)))
    return "\n" + "\n\n".join(filter(None, parts)) + "\n"


def _mean_text(rows, target):
    ratios = [row.ratio for row in rows if row.is_in_mean and not row.fault]
    if not ratios:
        return ""
    mean = geometric_mean(ratios)
    # A mean that lacks a failed case may be flattered by that.
    outcome = "not judged" if any(row.fault for row in rows) else "met" if mean >= (target or 0) else "missed"
    verdict = f" (target {target:g}×: {outcome})" if target else ""
    return f"Geometric mean of {len(ratios)} of {len(rows)} cases: {mean:.2f}×{verdict}."


def _field(row):
    finished = sorted((seconds, name, fault) for name, (seconds, fault) in row.field.items())
    parts, unfinished = [], {}
    for seconds, name, fault in finished:
        if math.isfinite(seconds):
            parts.append(f"{name} {_duration(seconds)} {fault}".strip())
        else:
            unfinished.setdefault(fault.partition(" (")[0], []).append(name)
    return ". ".join([", ".join(parts), *(f"{why}: {', '.join(names)}" for why, names in unfinished.items())])


def _ratio_cells(row):
    ours, rival = _duration(row.ours), _duration(row.rival)
    target = f"{row.target:.2g}×" if row.target else ""
    return row.case, ours, row.rival_name, rival, _ratio_text(row), target, _verdict(row)


def _ratio_text(row):
    return "no ratio" if row.fault else f"{row.ratio:.2f}×"


def _figure_cells(row):
    return row.case, _value(row), _bounds(row), _verdict(row), row.note


def _value(figure):
    return f"{figure.value:{',.0f' if figure.value >= 1000 else '.3g'}} {figure.unit}".strip()


def _bounds(figure):
    bounds = (("≥", figure.least), ("≤", figure.most))
    return ", ".join(f"{sign} {bound:.3g}" for sign, bound in bounds if bound is not None)


def _verdict(row):
    return f"FAULT: {row.fault}" if row.fault else {True: "yes", False: "no", None: ""}[row.is_met]


def _duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def _table(heads, rows):
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(heads, *rows)]
    lines = [heads, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
