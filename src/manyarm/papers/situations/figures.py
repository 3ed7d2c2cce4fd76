"""CTR over time, and precision against the threshold."""

import numpy as np
from matplotlib.figure import Figure

from manyarm.papers.drawing import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, with_legend
from manyarm.papers.situations import methods
from manyarm.papers.situations.findings import CRITICAL, OTHER, SLOTS, WINDOWS, Findings

_STYLES = {
    methods.GREEDY: (GREY, "o-"),
    methods.FIRST: (PINK, "o-"),
    methods.DECREASING: (ORANGE, "o-"),
    methods.EG: (GREEN, "o-"),
    methods.CONTEXTUAL: (BLUE, "D-"),
    methods.DEFAULTS[methods.CONTEXTUAL]: (SKY, "D--"),
    methods.DIRECTED: (RED, "s-"),
    methods.GROWING: ("black", "x:"),
}


def ctr(findings: Findings) -> Figure:
    figure = Figure((11, 5.2), layout="constrained")
    ends = np.arange(1, WINDOWS + 1) * findings.rounds / WINDOWS
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), (CRITICAL, OTHER), strict=True):
        for name, (colour, style) in _STYLES.items():
            values, lows, highs = np.transpose(findings.lines[name].traffic[kind].curve)
            axes.plot(ends, values, style, color=colour, markersize=3.5, linewidth=1.4, label=name)
            axes.fill_between(ends, lows, highs, color=colour, alpha=0.07, linewidth=0)
        best = np.nanmean([it.value for it in findings.best_ten[kind]])
        axes.set(title=f"{kind.capitalize()} traffic (the true best ten earn {best:.2f})")
        axes.set(xlabel="rounds", ylabel=f"top-{SLOTS} CTR in the last {findings.rounds // WINDOWS:,} rounds")
        axes.grid(alpha=0.25)
        axes.label_outer()
    figure.suptitle(
        f"A simulated diary with {findings.documents:,} documents "
        f"(bands are 95% intervals over {len(findings.judging_seeds)} seeds)"
    )
    return with_legend(figure, list(_STYLES))


def threshold(findings: Findings) -> Figure:
    picked = findings.precision
    figure = Figure((7.5, 4.6), layout="constrained")
    axes, names = figure.subplots(), ["precision", f"best: {picked.precision:.3f} at {picked.threshold:.3f}"]
    axes.plot(picked.thresholds, picked.precisions, color=BLUE, label=names[0])
    axes.plot(picked.threshold, picked.precision, "o", color=RED, label=names[1])
    axes.set(xlabel="threshold, as a share of the greatest similarity", ylabel="precision")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set(title=f"{picked.situations} simulated situations in {picked.groups} model-labelled groups")
    axes.grid(alpha=0.25)
    return with_legend(figure, names)
