"""The command that reads a saved model's weights."""

from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, check_destination, listed


def weights(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")],
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw how they have moved, as PNG, SVG or PDF.")
    ] = None,
    arms: Annotated[str | None, typer.Option(metavar="A,B", help="Only these arms.")] = None,
    objective: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the first.")] = None,
    as_json: Json = False,
) -> None:
    """Each arm's weight on each feature, in the features' own units."""
    from manyarm.cli.output import emit
    from manyarm.report.parts import Brief, Say, Table

    check_destination(plot, model)
    bandit, chosen = ma.load(model), None if arms is None else listed(arms)
    found = [
        {"arm": arm, "feature": feature, "mean": score.mean, "sd": score.sd}
        for arm, scores in bandit.weights(arms=chosen, objective=objective).items()
        for feature, score in scores.items()
    ]
    if plot is not None:
        bandit.weight_history(arms=chosen, objective=objective).plot(plot)
    rows = [
        (str(it["arm"]), str(it["feature"]), f"{it['mean']:.4g}", f"{it['sd']:.3g}".replace("nan", ""))
        for it in (() if as_json else found)
    ]
    shown: Brief = [Table(("arm", "feature", "mean", "sd"), rows), *[Say(f"Drew {plot}.")] * bool(plot)]
    emit(as_json, {"policy": bandit.policy.spec, "weights": found, "plot": plot}, shown)
