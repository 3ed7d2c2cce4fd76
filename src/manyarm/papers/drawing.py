"""What the experiments share in their figures."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#555555", "#CC79A7", "#E69F00", "#0072B2", "#009E73", "#D55E00", "#56B4E9")
GREY, PINK, ORANGE, BLUE, GREEN, RED, SKY = COLOURS


def with_legend(figure: Figure, names: Sequence[str]) -> Figure:
    """One legend under all the panels, for the lines with these labels."""
    lines: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        lines.update(zip(labels, handles, strict=True))
    figure.legend([lines[name] for name in names], names, loc="outside lower center", ncols=5, frameon=False)
    return figure
