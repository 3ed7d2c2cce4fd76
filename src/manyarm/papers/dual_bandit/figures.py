"""CTR against the size of the log, in a panel for each number of products and each logger."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from manyarm.papers.drawing import BLUE, GREEN, GREY, ORANGE, PINK, RED, with_legend
from manyarm.papers.dual_bandit.findings import Findings, Panel
from manyarm.papers.dual_bandit.methods import LOG_FORMS, LOGGER, OURS, SKYLINE

_PLAIN = {"MLE": PINK, "CB": ORANGE, "POEM": GREEN, "DB": BLUE}
# A variant has the colour of its plain form.
_VARIANTS = {"MLE": "IPS-MLE", **LOG_FORMS}
_STYLES = {
    **{name: (colour, "o-") for name, colour in _PLAIN.items()},
    **{_VARIANTS[name]: (colour, "s--") for name, colour in _PLAIN.items()},
    OURS: (RED, "D-"),
}
_REFERENCES = {LOGGER: (GREY, ":"), SKYLINE: ("black", "-.")}
# Lines are moved sideways by this factor each, so that their bars do not hide one another.
_NUDGE = 1.018


def ctr(findings: Findings) -> Figure:
    plan = findings.plan
    rows, columns = len(plan.products), len(plan.loggers)
    figure = Figure((max(4.6 * columns, 10), 3.8 * rows + 1), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey="row")
    for axes, panel in zip(grid.flat, findings.panels, strict=True):
        _panel(axes, panel, plan.sizes)
        axes.label_outer()
    figure.suptitle(
        f"Simulated A/B tests on {plan.test_users:,} new users "
        f"(bars and bands are 95% intervals over {plan.repeats} repeats)"
    )
    return with_legend(figure, list(findings.panels[0].lines))


def _panel(axes: Axes, panel: Panel, sizes: Sequence[int]) -> None:
    for place, (name, line) in enumerate(panel.lines.items()):
        values, lows, highs = 100 * np.transpose(line.curve)
        if name in _REFERENCES:
            colour, style = _REFERENCES[name]
            axes.axhline(values[0], color=colour, linestyle=style, linewidth=1.2, label=name)
            axes.axhspan(lows[0], highs[0], color=colour, alpha=0.08, linewidth=0)
        else:
            (colour, style), users = _STYLES[name], np.multiply(sizes, _NUDGE ** (place - len(_STYLES) // 2))
            axes.plot(users, values, style, color=colour, markersize=3.5, linewidth=1.4, label=name)
            axes.vlines(users, lows, highs, color=colour, linewidth=1, alpha=0.6)
    axes.set(title=f"{panel.products} products, {panel.logger} logger", xscale="log")
    axes.set(xlabel="training users", ylabel="CTR, %")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes], rotation=60 if len(sizes) > 5 else 0)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.25)
