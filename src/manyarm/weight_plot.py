"""The figure of how each arm's weights have moved."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib import rc_context
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from manyarm.errors import InputError, shown, unknown_name
from manyarm.files import PathLike, replacing

FORMATS = ("png", "svg", "pdf")
# Matplotlib's cycle has ten colours.
_MOST_ARMS = 10
_MOST_PANELS = 12
_LONGEST_LABEL = 40
# Times in this range are taken for seconds since 1970: the years 2001 to 2096.
_DATES = 1e9, 4e9


def draw(frame: pl.DataFrame, path: PathLike, features: Sequence[str] | None) -> None:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"Cannot draw {shown(str(path))}: end its name with .png, .svg or .pdf.")
    if frame.is_empty():
        raise InputError("There is nothing to plot: these arms have not learned from any reward.")
    known = frame["feature"].unique(maintain_order=True).to_list()
    wanted = [features] if isinstance(features, str) else list(features or known)
    for name in wanted:
        if name not in known:
            raise unknown_name("feature", name, known)
    # Names are the user's own text, in which $ means money.
    with rc_context({"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}):
        figure = _figure(frame, wanted)
        with replacing(path) as stream:
            figure.savefig(stream, format=kind, dpi=130)


def _figure(frame: pl.DataFrame, features: list[str]) -> Figure:
    across = "round" if frame["time"].has_nulls() else "time"
    dated = across == "time" and frame["time"].is_between(*_DATES).all()
    arms = [part.sort(across, "round") for part in frame.partition_by("arm")]
    panels = features[:_MOST_PANELS]
    columns = min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((max(4.2 * columns, 7), 2.8 * rows + 1.2), layout="constrained")
    lines = {}
    for place, feature in enumerate(panels):
        axes = figure.add_subplot(rows, columns, place + 1, title=_label(feature), xlabel=across)
        reach = np.ptp(frame.filter(feature=feature)["mean"].to_numpy())
        for rank, part in enumerate(arms[:_MOST_ARMS]):
            x, mean, sd = part.filter(feature=feature).select(across, "mean", "sd").to_numpy().T
            x = (1e3 * x).astype("datetime64[ms]") if dated else x
            (lines[rank],) = axes.plot(x, mean, ".-", color=f"C{rank}", markersize=3, linewidth=1.2)
            # Bands near the prior's would flatten or cover everything else.
            limits, narrow = axes.dataLim.frozen(), (2 * sd < reach).tolist()
            axes.fill_between(x, mean - 2 * sd, mean + 2 * sd, narrow, color=f"C{rank}", alpha=0.12, lw=0)
            axes.dataLim.set(limits)
        if dated:
            dates = ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_formatter(dates)
        axes.margins(y=0.2)
        axes.grid(alpha=0.25)
    labels = [_label(arms[rank]["arm"][0]) for rank in lines]
    figure.legend(list(lines.values()), labels, loc="outside lower center", ncols=5, frameon=False)
    counts = ("arms", len(arms), _MOST_ARMS), ("features", len(features), _MOST_PANELS)
    cuts = "".join(f"; the first {most} of {count:,} {what}" for what, count, most in counts if count > most)
    figure.suptitle(f"Each arm's weights, ± 2 sd where that fits{cuts}")
    return figure


def _label(name: object) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "..."
