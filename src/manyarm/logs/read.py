"""Logs, tables, item features and contexts, from files and frames. docs/logs.md is the manual."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import Any

import polars as pl

from manyarm.arms import ArmId, ids_from_text
from manyarm.errors import InputError, shown
from manyarm.logs.assemble import Request, assembled
from manyarm.logs.examples.recognise import example_files
from manyarm.logs.features import affinity_values, feature_frame, item_features, known_frame, typed
from manyarm.logs.log import Log
from manyarm.logs.long import LongLog
from manyarm.logs.packed import POOL_AFFINITY, pool_affinities, sparse_contexts
from manyarm.logs.pool_column import read_pools
from manyarm.logs.rewards import Join, Window
from manyarm.logs.roles import (
    AFFINITY,
    ESTIMATE,
    USUAL_NAMES,
    Names,
    affinity_columns,
    listed,
    resolved,
    usual_columns,
)
from manyarm.logs.samples import all_names
from manyarm.logs.sources import load
from manyarm.logs.style import Style
from manyarm.logs.table import Table, plain
from manyarm.logs.times import seconds
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Floats
from manyarm.numerics.sparse_rows import SparseRows


def read_log(
    source: Any,
    *,
    arm: str | None = None,
    reward: Names = None,
    propensity: str | None = None,
    time: str | None = None,
    features: Names = None,
    ignore: Names = None,
    keep: Names = None,
    items: Any = None,
    pool: str | None = None,
    position: str | None = None,
    page: str | None = None,
    propensity_kind: str | None = None,
    user: str | None = None,
    categorical: Names = None,
    rewards: Any = None,
    join_on: Names = None,
    wait: float | str | timedelta | None = None,
    until: Any = None,
    default_reward: float | None = None,
    repeats: str | None = None,
    sheet: str | None = None,
    header_line: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
) -> Log:
    """A log from a path, a folder, a glob, or a pandas, Polars or Arrow frame, with one row per arm shown.

    `arm`, `reward`, `propensity`, `time`, `pool` and `position` name columns, and usual names are found
    unasked. `reward` may name several objectives. `propensity="uniform"` means 1 / the size of the pool,
    and "estimate" fits a model of the logger.
    `user` names a column of users' ids, which is found unasked if it has a usual name and 50 values.
    In a log of lists, `page` names the id that a page's rows share. Unless `propensity_kind` says, it is
    "conditional" (on the slots above) if there are pages, and else "marginal".
    The other columns are features: only those in `features` if it is given, and none in `ignore`.
    `keep` names features that were known before the decision, whatever the checks make of them.
    `categorical` names features whose numbers are codes. `items` is a file, a frame or a mapping of id to
    item features. `Log.notes` says what was assumed or left out.

    `rewards` is a separate table of rewards, matched by the id `join_on`. A decision with none within `wait`
    gets `default_reward`, or is left out if its wait runs past `until`. `repeats` is first, sum or max.
    The options from `sheet` on settle what a file leaves open. docs/logs.md has the details.
    """
    options = {name: it for name, it in locals().items() if name != "keep"}
    if files := example_files(source):
        from manyarm.logs.examples.read import read_examples

        return _keeping(read_examples(files, options), keep)
    style = Style(sheet, header_line, decimal, dates, encoding, skip_bad_rows)
    # Other tables are likely to be from the same place, but not laid out alike.
    shared = replace(style, sheet=None, header_line=None)
    if rewards is None and any(it is not None for it in (join_on, wait, until, default_reward, repeats)):
        raise InputError(f"The options for joining rewards need a table of them: give {option('rewards')}.")
    window = Window.of(wait, until, default_reward, repeats)
    long = None if rewards is not None else LongLog.of(source, style)
    table = long.first if long else load(source, style)
    item_table = (
        None
        if items is None or isinstance(items, Mapping)
        else load(items, replace(shared, skip_bad_rows=False), index=True)
    )
    text, item_text = _shared_out(table, item_table, "categorical", categorical)
    reward_table = None if rewards is None else load(rewards, shared, frame_name="The frame of rewards")
    ignored, unread = _shared_out(table, reward_table, "ignore", ignore)
    join = None if reward_table is None else Join(table, reward_table, join_on, reward, unread, window)
    named = {"arm": arm, "reward": None if join else reward, "propensity": propensity, "time": time}
    named |= {"position": position, "pool": pool, "user": user, "page": page}
    chosen = None if features is None else resolved(table, "features", features)
    request = Request(named, chosen, ignored, text, propensity_kind, join)
    log = long.assembled(request) if long else assembled(table, request)

    notes = list(log.notes)
    if item_table is not None:
        items = item_features(
            item_table, log.column_names["arm"], lambda names: feature_frame(item_table, names, item_text, [])
        )
        notes += [f"In the items: {note}" for note in item_table.notes]
    if items is not None:
        log = log.with_items(items)
        bare = [arm for arm, known in zip(log.arm_ids, log.items or (), strict=True) if known is None]
        if bare:
            notes.append(f"No item features for {len(bare):,} of the arms, such as {shown(bare[0])}.")
    log = _keeping(replace(log, notes=tuple(dict.fromkeys(notes))), keep)
    if propensity == ESTIMATE:
        from manyarm.logs.logger import with_estimated_propensities

        return with_estimated_propensities(log)
    return log


def _keeping(log: Log, keep: Names) -> Log:
    """`keep` names features as other options name columns: in any case, or by their struct."""
    if keep is None:
        return log
    names = dict.fromkeys(all_names(log.chunks[0].contexts), pl.Series())
    return log.keeping(*resolved(Table("The log's features", names, [], str), "keep", keep))


def _shared_out(table: Table, other: Table | None, role: str, names: Names) -> tuple[list[str], list[str]]:
    """The columns of each table that an option for both names."""
    wanted = listed(table, role, names)
    theirs = {name: other.matches(name) for name in wanted if other is not None and other.matches(name)}
    own = resolved(table, role, [name for name in wanted if table.matches(name) or name not in theirs])
    return own, [column for found in theirs.values() for column in found]


def read_table(source: Any, *, text: Names = ()) -> pl.DataFrame:
    """Any table, with types inferred as in a log. The columns named in `text` are String."""
    table = load(source)
    kept = resolved(table, "text", text)
    return pl.DataFrame(typed(table, table.columns, kept))


def read_items(
    source: Any, *, text: Names = (), features: Names = (), arm: str | None = None
) -> dict[ArmId, dict[str, float | str]]:
    """Each arm's item features, from a table with a row per arm. Missing values are left out.

    `text` and `features` are as in `read_contexts`. `arm` is one more name that the ids may have.
    """
    table = load(source, index=True)
    categories, numeric = listed(table, "text", text), listed(table, "features", features)
    return item_features(table, arm, lambda names: known_frame(table, names, categories, numeric))


def read_contexts(
    source: Any,
    *,
    text: Sequence[str] = (),
    features: Sequence[str] = (),
    pool: str | None = None,
    logged_pool: str | None = None,
) -> tuple[pl.DataFrame | SparseRows | None, list[tuple[ArmId, ...]] | None, dict[str, dict[str, Floats]]]:
    """The contexts to decide for, each row's pool if there is a column of them, and affinities by arm.

    A log's own columns, such as the arm and the reward, are left out. `text` and `features` name what a model
    reads, as categories and otherwise. Those are kept whatever their names, and must be in the file.
    `pool` is the only name that the pools may have. Without it, `logged_pool` comes before the usual names.
    Where there are no features the frame is None, unless nothing else would give the number of rows.
    """
    table = load(source, keep_empty_rows=True)
    wanted = set(map(plain, (*features, *text)))
    known = [name for name in table.columns if plain(table.feature_name(name)) in wanted]
    roles = {role: usual_columns(table, role, known) for role in USUAL_NAMES}
    if pool is not None:
        roles["pool"] = table.matches(pool)
    elif logged_pool is not None:
        roles["pool"] = table.matches(logged_pool) or roles["pool"]
    affinity_arms = affinity_columns(table)
    by_pool = [name for name in table.columns if name.startswith(POOL_AFFINITY)]
    left_out = {*affinity_arms, *by_pool, *(name for names in roles.values() for name in names)}
    used = [name for name in table.columns if name not in left_out]
    frame: pl.DataFrame | SparseRows | None = sparse_contexts(table, used)
    frame = known_frame(table, used, text, features) if frame is None else frame

    pools, affinities = None, {}
    if len(roles["pool"]) > 1:
        raise InputError(
            f"{table.source}: {shown(roles['pool'])} could each be the pool. Remove all but one."
        )
    for name in roles["pool"]:
        column = read_pools(table, name)
        members = ids_from_text(column.members.to_list())
        distinct = [tuple(members[start:stop]) for start, stop in pairwise(column.starts)]
        pools = list(map(distinct.__getitem__, column.rows))
        arms = column.members.unique(maintain_order=True).to_list()
        for own, values in pool_affinities(table, by_pool, column.over(arms), column.rows, len(arms)).items():
            affinities[own] = dict(zip(arms, values.T, strict=True))
    if affinity_arms:
        affinities[AFFINITY] = {arm: affinity_values(table, name) for name, arm in affinity_arms.items()}
    if frame is None and pools is None and not affinities:
        frame = pl.DataFrame(height=table.height)
    return frame, pools, affinities


def read_times(source: Any) -> Floats | None:
    """When each of a table's contexts comes, if a column of a usual name says so."""
    table = load(source, keep_empty_rows=True)
    return next((seconds(table, name) for name in usual_columns(table, "time", [])), None)
