"""The command that plays policies in a world."""

from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import ClusterAddress, Json, Policies, Seed, listed
from manyarm.cli.reporting import Report, check_report, finish
from manyarm.errors import InputError

_ROUNDS = 50_000


def simulate(
    context: typer.Context,
    world: Annotated[
        str,
        typer.Argument(
            metavar="WORLD",
            help="news, linear, still, wandering, jumping, seasonal, segments, recogym, music, trade-off, "
            "radio, or a table with --label.",
        ),
    ],
    policies: Policies = None,
    reward: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An objective. Repeat it for more. Default: all.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The right arm for each row.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out.")] = None,
    in_order: Annotated[bool, typer.Option("--in-order", help="Do not shuffle a table's rows.")] = False,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Default: 50,000, or every row.")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    seeds: Annotated[
        int, typer.Option(min=1, max=10_000, help="Repeat each run on so many seeds, from --seed up.")
    ] = 1,
    cluster: ClusterAddress = None,
    as_json: Json = False,
) -> None:
    """Regret in a built-in world, or on a labelled table."""
    from manyarm.cli.output import progress_bars
    from manyarm.evaluation.simulate import simulate_each
    from manyarm.policies.specs import as_policy
    from manyarm.report.simulation import brief

    check_report(report, world)
    candidates = list(map(as_policy, policies or ()))
    place: ma.worlds.World
    if label is not None:
        labelled = ma.worlds.TableWorld(world, label, ignore=ignore, shuffle=not in_order)
        place, rounds = labelled, rounds or labelled.rows
    elif Path(world).is_file() and world not in ma.worlds.WORLDS:
        raise InputError(f"{world} is a file: name the column that holds the right arm with --label.")
    elif ignore:
        raise InputError("--ignore names columns of a table, and needs --label.")
    elif in_order:
        raise InputError("--in-order keeps the order of a table's rows, and needs --label.")
    else:
        place, rounds = ma.worlds.as_world(world), rounds or _ROUNDS
    if reward:
        place = place.only(*listed(",".join(reward)))
    with progress_bars():
        result = simulate_each(candidates, place, rounds, seed=seed, seeds=seeds, name=world, cluster=cluster)
    finish(context, result, report, as_json, result.to_dict(), brief(result))
