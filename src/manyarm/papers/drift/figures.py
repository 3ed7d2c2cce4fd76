"""CTR over time, learned weights beside the truth, and cost against the number of particles."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from manyarm.estimators.sums import Interval
from manyarm.papers.drawing import COLOURS, with_legend
from manyarm.papers.drift.findings import Findings, Line
from manyarm.papers.drift.methods import BASELINE, METHODS, OTHER, PROPOSED

_LINES = {BASELINE: ("--", 1.2), PROPOSED: ("-", 2.4), OTHER: (":", 1.8)}
# Colours repeat, but never within a role.
_COLOUR_OF = {method.name: COLOURS[place % len(COLOURS)] for place, method in enumerate(METHODS)}


def ctr(findings: Findings) -> Figure:
    contests = findings.contests
    figure = Figure((max(5 * len(contests), 11), 8.5), layout="constrained")
    panels = figure.subplots(2, len(contests), squeeze=False, sharex="col").T
    for (upper, lower), contest in zip(panels, contests, strict=True):
        for one in contest.lines:
            _curve(upper, one, one.curve, band=False)
            if one.role != BASELINE and one.lift_curve:
                _curve(lower, one, one.lift_curve, band=one.role == PROPOSED)
        upper.axhline(1.0, color="black", linewidth=0.8, label="random")
        upper.set(
            title=f"By {contest.name}, {contest.arms:,} arms", ylabel="CTR relative to random", xlim=(0, 1)
        )
        lower.axhline(0.0, color="black", linewidth=0.8)
        lower.set(ylabel=f"lift over {contest.best_baseline}", xlabel=f"share of {contest.rounds:,} events")
        for axis in (lower.xaxis, lower.yaxis):
            axis.set_major_formatter(PercentFormatter(1.0, decimals=0))
    source = "Simulated data" if findings.simulated else "The given log"
    figure.suptitle(f"{source}: CTR over time (bands are 95% intervals for the paper's two policies)")
    names = dict.fromkeys(one.method for contest in contests for one in contest.lines)
    return with_legend(figure, ["random", *names])


def _curve(axes: Axes, one: Line, points: Sequence[Interval], band: bool) -> None:
    values, lows, highs = np.transpose(points)
    middles = (np.arange(len(values)) + 0.5) / len(values)
    (style, width), colour = _LINES[one.role], _COLOUR_OF[one.method]
    axes.plot(middles, values, style, linewidth=width, color=colour, label=one.method)
    if band:
        axes.fill_between(middles, lows, highs, color=colour, alpha=0.12, linewidth=0)
    axes.grid(True, alpha=0.25)


def tracking(findings: Findings) -> Figure | None:
    if not (trackings := findings.tracking):
        return None
    figure = Figure((12, 7.5), layout="constrained")
    for axes, course in zip(figure.subplots(2, 2).flat, trackings, strict=True):
        events = np.arange(1, len(course.truth) + 1) * course.rounds / (len(course.truth) + 1)
        axes.plot(events, course.truth, color="black", linewidth=2, label="truth")
        for track, colour in zip(course.tracks, COLOURS[2:], strict=False):
            means, margins = np.array(track.means), 1.96 * np.array(track.sds)
            axes.plot(events, means, color=colour, label=track.model)
            if track.role == PROPOSED:
                axes.fill_between(events, means - margins, means + margins, color=colour, alpha=0.15, lw=0)
        axes.set(title=course.world.capitalize(), xlabel="events", ylabel="weight")
        axes.grid(alpha=0.25)
    figure.suptitle(
        "Simulated data: the first weight of the first arm (the band is the particles' 95% interval)"
    )
    return with_legend(figure, ["truth", *(track.model for track in trackings[0].tracks)])


def costs(findings: Findings) -> Figure | None:
    if not findings.costs:
        return None
    figure = Figure((7, 5), layout="constrained")
    axes, methods = figure.subplots(), list(dict.fromkeys(cost.method for cost in findings.costs))
    for method in methods:
        counts = [cost.particles for cost in findings.costs if cost.method == method]
        values, _, highs = np.transpose(
            [cost.microseconds for cost in findings.costs if cost.method == method]
        )
        axes.errorbar(counts, values, highs - values, fmt="o-", color=_COLOUR_OF[method], label=method)
    axes.set(title="Cost against the number of particles (bars are 95% intervals)", xlabel="particles")
    axes.set(ylabel=f"µs of CPU time for each {findings.cost_unit}", ylim=(0, None))
    axes.set_xticks(sorted({cost.particles for cost in findings.costs}))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.25)
    return with_legend(figure, methods)
