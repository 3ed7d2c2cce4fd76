"""Each method's lifts, and a heat map of how the objectives correlate."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from manyarm.papers.drawing import BLUE, GREEN, GREY, ORANGE, PINK, SKY, with_legend
from manyarm.papers.gini.findings import Findings
from manyarm.papers.gini.methods import LINCB, MIXED, OGDE, OURS, PURE, SINGLES, STAGES, USERS
from manyarm.worlds.music import OBJECTIVES

_COLOURS = dict(zip(SINGLES, ("#CCCCCC", "#999999", GREY), strict=True))
_COLOURS |= {OGDE: PINK, PURE: ORANGE, MIXED: SKY, LINCB: BLUE, OURS: GREEN}
_LABELS = [name.replace("_", "\n") for name in OBJECTIVES]


def lifts(findings: Findings) -> Figure:
    figure, places = Figure((13, 5.2), layout="constrained"), np.arange(len(OBJECTIVES))
    panels = figure.subplots(1, len(STAGES), sharey=True)
    for axes, (stage, lines) in zip(panels, findings.stages.items(), strict=True):
        width = 0.84 / len(lines)
        for number, (name, line) in enumerate(lines.items()):
            values, lows, _ = np.transpose(list(map(line.lift, OBJECTIVES)))
            lefts = places + (number + 0.5) * width - 0.42
            bars = {"color": _COLOURS[name], "label": name, "error_kw": {"linewidth": 0.7}}
            axes.bar(lefts, values, width, yerr=values - lows, **bars)
        axes.axvspan(len(STAGES[stage]) - 0.5, len(places) - 0.5, color="black", alpha=0.06, linewidth=0)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(title=stage.capitalize(), ylabel="lift over uniform choice", xlim=(-0.5, len(places) - 0.5))
        axes.set_xticks(places, _LABELS)
        axes.yaxis.set_major_formatter(PercentFormatter(1.0))
        axes.label_outer()
    figure.suptitle(
        "A simulated music service. Shaded objectives are not pursued, "
        f"and whiskers are 95% intervals over {len(findings.judging_seeds)} seeds."
    )
    return with_legend(figure, list(findings.stages[USERS]))


def correlations(findings: Findings) -> Figure:
    figure = Figure((11, 5), layout="constrained")
    panels = {
        "Rewards in a uniform log": findings.logged_correlations,
        "Expected rewards, across one listener's playlists": findings.expected_correlations,
    }
    for axes, (title, table) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        image = axes.imshow(table, cmap="RdBu", vmin=-1, vmax=1)
        for (row, column), value in np.ndenumerate(table):
            colour = "white" if abs(value) > 0.55 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
        axes.set(title=title, xticks=range(len(_LABELS)), yticks=range(len(_LABELS)))
        axes.set(xticklabels=_LABELS, yticklabels=_LABELS)
    figure.colorbar(image, ax=figure.axes, label="correlation", shrink=0.8)
    figure.suptitle("How the objectives of a simulated music service correlate")
    return figure
