"""Relative CTR against the tuned option, and against the size of the data."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from manyarm.papers.drawing import COLOURS, with_legend
from manyarm.papers.linucb.findings import Findings, Trial
from manyarm.papers.linucb.methods import METHODS, Method
from manyarm.papers.linucb.published import BUCKETS

_MODELS = list(dict.fromkeys(method.model for method in METHODS))
_SYMBOLS = {"epsilon": "ε", "alpha": "α"}


def tuning(findings: Findings) -> Figure:
    figure = Figure((11, 8), layout="constrained")
    for row, bucket in zip(figure.subplots(2, 2, sharey="row"), BUCKETS, strict=True):
        for axes, (option, symbol) in zip(row, _SYMBOLS.items(), strict=True):
            for method in (method for method in findings.methods if method.option == option):
                runs = findings.line(method.name, 1.0).tuning
                settings = [run.setting for run in runs]
                _curve(axes, method, settings, runs, bucket)
            _label(axes, bucket, symbol, {setting: f"{setting:g}" for setting in settings})
    return _titled(figure, findings, "the tuning part, learning from all of it")


def sizes(findings: Findings) -> Figure:
    figure = Figure((11, 5.5), layout="constrained")
    for axes, bucket in zip(figure.subplots(1, 2, sharey=True), BUCKETS, strict=True):
        for method in findings.methods:
            runs = [findings.line(method.name, size) for size in findings.sizes]
            _curve(axes, method, findings.sizes, runs, bucket)
        level = findings.omniscient.value
        axes.axhline(level, color="black", linestyle=":", linewidth=1)
        axes.text(0.01, level, "omniscient", transform=axes.get_yaxis_transform(), va="bottom")
        _label(
            axes, bucket, "share of the data learned from", {size: f"{size:.0%}" for size in findings.sizes}
        )
    return _titled(figure, findings, "the evaluation part, tuned afresh at each size")


def _titled(figure: Figure, findings: Findings, title: str) -> Figure:
    source = "Simulated data" if findings.simulated else "The given log"
    figure.suptitle(f"{source}: {title} (bars are 95% intervals)")
    return with_legend(figure, [method.name for method in findings.methods])


def _curve(axes: Axes, method: Method, xs: Sequence[float], runs: Sequence[Trial], bucket: str) -> None:
    ctrs = [getattr(run, bucket) for run in runs]
    # A nudge sideways keeps the bars from hiding each other.
    nudge = 1.012 ** (METHODS.index(method) - len(METHODS) / 2)
    axes.errorbar(
        [x * nudge for x in xs],
        [ctr.value for ctr in ctrs],
        [ctr.margin for ctr in ctrs],
        fmt="o-" if method.option == "alpha" else "s--",
        color=COLOURS[_MODELS.index(method.model)],
        markersize=4,
        elinewidth=0.6,
        label=method.name,
    )


def _label(axes: Axes, bucket: str, across: str, ticks: dict[float, str]) -> None:
    axes.set(
        title=f"{bucket.capitalize()} bucket", xscale="log", xlabel=across, ylabel="CTR relative to random"
    )
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.25)
