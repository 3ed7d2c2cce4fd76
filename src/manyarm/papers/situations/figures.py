"""CTR over time, and precision against the threshold."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from manyarm.papers.drawing import COLOURS, save_with_legend
from manyarm.papers.situations import methods
from manyarm.papers.situations.findings import CRITICAL, OTHER, SLOTS, WINDOWS, Findings, Precision

_GREY, _PINK, _ORANGE, _BLUE, _GREEN, _RED, _SKY = COLOURS
_STYLES = {
    methods.GREEDY: (_GREY, "o-"),
    methods.FIRST: (_PINK, "o-"),
    methods.DECREASING: (_ORANGE, "o-"),
    methods.EG: (_GREEN, "o-"),
    methods.CONTEXTUAL: (_BLUE, "D-"),
    methods.DEFAULTS[methods.CONTEXTUAL]: (_SKY, "D--"),
    methods.DIRECTED: (_RED, "s-"),
    methods.GROWING: ("black", "x:"),
}


def draw(findings: Findings, ctr: Path, precision: Path) -> None:
    _draw_ctr(findings, ctr)
    _draw_precision(findings.precision, precision)


def _draw_ctr(findings: Findings, path: Path) -> None:
    figure = Figure((11, 5.2), layout="constrained")
    ends = np.arange(1, WINDOWS + 1) * findings.rounds / WINDOWS
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), (CRITICAL, OTHER), strict=True):
        for name, (colour, style) in _STYLES.items():
            values, lows, highs = np.transpose(findings.lines[name].traffic[kind].curve)
            axes.plot(ends, values, style, color=colour, markersize=3.5, linewidth=1.4, label=name)
            axes.fill_between(ends, lows, highs, color=colour, alpha=0.07, linewidth=0)
        best = np.mean([it.value for it in findings.best_ten[kind]])
        axes.set(title=f"{kind.capitalize()} traffic (the true best ten earn {best:.2f})")
        axes.set(xlabel="rounds", ylabel=f"top-{SLOTS} CTR in the last {findings.rounds // WINDOWS:,} rounds")
        axes.grid(alpha=0.25)
        axes.label_outer()
    figure.suptitle(
        f"A simulated diary with {findings.documents:,} documents "
        f"(bands are 95% intervals over {len(findings.judging_seeds)} seeds)"
    )
    save_with_legend(figure, list(_STYLES), path)


def _draw_precision(picked: Precision, path: Path) -> None:
    figure = Figure((7.5, 4.6), layout="constrained")
    axes, names = figure.subplots(), ["precision", f"best: {picked.precision:.3f} at {picked.threshold:.3f}"]
    axes.plot(picked.thresholds, picked.precisions, color=_BLUE, label=names[0])
    axes.plot(picked.threshold, picked.precision, "o", color=_RED, label=names[1])
    axes.set(xlabel="threshold, as a share of the greatest similarity", ylabel="precision")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set(title=f"{picked.situations} simulated situations in {picked.groups} model-labelled groups")
    axes.grid(alpha=0.25)
    save_with_legend(figure, names, path)
