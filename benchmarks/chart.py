"""The ratios as a picture: a bar for each race, from a tie with its rival."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.report import NOT_ONE_RUN

_WON, _LOST, _GREY = "#2a6f97", "#d9730d", "#9aa5ad"
_HEADING_ROWS = 2


def draw(results, path):
    suites = {name: _drawable(results.ratios(name)) for name in results.suites}
    suites = {name: rows for name, rows in suites.items() if rows}
    if not suites:
        raise SystemExit(f"{results.path} has no ratios to draw. Run a suite first.")
    heights = [len(rows) for rows in suites.values()]
    figure = Figure((10, 1 + 0.2 * (sum(heights) + _HEADING_ROWS * len(heights))), layout="constrained")
    panels = figure.subplots(len(suites), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, rows) in zip(panels, suites.items()):
        _draw_suite(axes, name, rows)
    hardware = results.suites[next(iter(suites))]["machine"]["hardware"]
    caption = "Times as fast as the fastest rival."
    figure.supxlabel(f"{caption}\n{hardware}. {'' if results.is_one_run else NOT_ONE_RUN}", fontsize=9)
    figure.savefig(path, dpi=110)


def _drawable(rows):
    return sorted((row for row in rows if not row.fault), key=lambda row: row.ratio)


def _draw_suite(axes, name, rows):
    for place, row in enumerate(rows):
        axes.barh(place, row.ratio - 1, left=1, height=0.7, color=_WON if row.ratio >= 1 else _LOST)
        end = (max(row.ratio, 1), place)
        axes.annotate(f"{row.ratio:.2f}×", end, (4, 0), textcoords="offset points", va="center", fontsize=8)
    axes.axvline(1, color=_GREY, linewidth=0.8, zorder=0)
    axes.set(xscale="log", xmargin=0.1, ylim=(len(rows) - 0.4, -0.6))
    axes.set_title(name, loc="left", fontsize=10, fontweight="bold")
    axes.set_yticks(range(len(rows)), [row.case for row in rows], fontsize=8)
    axes.xaxis.set(major_locator=LogLocator(2), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.tick_params(length=0)
    axes.grid(axis="x", color="#e6e9eb")
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
