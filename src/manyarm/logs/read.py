"""Logs, tables, item features and contexts, from files and frames. docs/logs.md is the manual."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from manyarm.arms import ArmId, ids_from_text, sorted_ids
from manyarm.errors import InputError, shown
from manyarm.logs.columns import bad_positions
from manyarm.logs.examples.recognise import example_files
from manyarm.logs.features import affinity_values, feature_frame, item_features, known_frame, typed
from manyarm.logs.lists import as_lists, open_arms
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.logs.pages import page_break
from manyarm.logs.pools import indices, read_pools
from manyarm.logs.roles import (
    AFFINITY,
    USUAL_NAMES,
    Names,
    Roles,
    affinity_columns,
    find_roles,
    listed,
    resolved,
    usual_columns,
)
from manyarm.logs.sources import load
from manyarm.logs.table import Table, option, plain
from manyarm.logs.times import seconds
from manyarm.logs.values import ids, numbers
from manyarm.numerics.arrays import Array, Floats, Ints


def read_log(
    source: Any,
    *,
    arm: str | None = None,
    reward: Names = None,
    propensity: str | None = None,
    time: str | None = None,
    features: Names = None,
    ignore: Names = None,
    items: Any = None,
    pool: str | None = None,
    position: str | None = None,
    page: str | None = None,
    propensity_kind: str | None = None,
    user: str | None = None,
    categorical: Names = None,
) -> Log:
    """A log from a path, a glob, or a pandas, Polars or Arrow frame, with one row per arm shown.

    `arm`, `reward`, `propensity`, `time`, `pool` and `position` name columns, and usual names are found
    unasked. `reward` may name several objectives. `propensity="uniform"` means 1 / the size of the pool.
    `user` names a column of users' ids, which is never looked for unasked.
    In a log of lists, `page` names the id that a page's rows share. Unless `propensity_kind` says, it is
    "conditional" (on the slots above) if there are pages, and else "marginal".
    The other columns are features: only those in `features` if it is given, and none in `ignore`.
    `categorical` names features whose numbers are codes. `items` is a file, a frame or a mapping of id to
    item features. `Log.notes` says what was assumed or left out.
    """
    options = dict(locals())
    if files := example_files(source):
        # Its scanners are compiled, which a table has no need of.
        from manyarm.logs.examples.read import read_examples

        return read_examples(files, options)
    table = load(source)
    item_table = None if items is None or isinstance(items, Mapping) else load(items, index=True)
    text = listed(table, "categorical", categorical)
    item_text = [] if item_table is None else [name for name in text if item_table.matches(name)]
    text = resolved(
        table, "categorical", [name for name in text if table.matches(name) or name not in item_text]
    )
    ignored, chosen = resolved(table, "ignore", ignore), resolved(table, "features", features)
    given = {"arm": arm, "reward": reward, "propensity": propensity, "time": time, "position": position}
    roles = find_roles(table, given | {"pool": pool, "user": user, "page": page}, ignored, chosen)

    affinity_arms = affinity_columns(table)
    arm_ids, arms, pools, pool_rows = _arms(table, roles, affinity_arms.values())
    rewards = np.column_stack([numbers(table, name, "reward") for name in roles.columns["reward"]])
    propensities = 1 / pools.sizes[pool_rows] if roles.uniform else _propensities(table, roles)
    time, position, user = roles.get("time"), roles.get("position"), roles.get("user")
    page, pins = roles.get("page"), roles.get("pinned")

    left_out = {name for names in roles.columns.values() for name in names if name not in text}
    left_out.update(
        *(roles.columns.get(role, ()) for role in ("arm", "reward", "propensity", "pool", "user", "page"))
    )
    used = [name for name in table.columns if name not in left_out] if features is None else chosen
    used = [name for name in used if name not in ignored]
    for name in usual_columns(table, "reward", table.columns.keys() - used):
        table.notes.append(f"{shown(name)} is a feature. If it is an outcome, name it in {option('ignore')}.")
    whole = Chunk(
        contexts=feature_frame(table, [name for name in used if name not in affinity_arms], text, chosen),
        arms=arms,
        rewards=rewards,
        propensities=propensities,
        pools=pool_rows,
        times=None if time is None else seconds(table, time),
        positions=None if position is None else _positions(table, position),
        affinities=_affinities(table, used, arm_ids),
        users=None if user is None else _numbered(table, user, "a user"),
        pages=None if page is None else _numbered(table, page, "a page"),
        pinned=None if pins is None else _pins(table, pins),
    )
    log = Log(
        [whole],
        arm_ids,
        pools,
        tuple(roles.columns["reward"]),
        column_names={role: name for role in ("arm", "pool") for name in roles.columns[role]},
    )
    log = _with_lists(log, table, roles, propensity_kind)
    (whole,) = log.chunks
    bounds = sorted({page_break(whole.pages, row) for row in np.cumsum([0, *table.sizes]).tolist()})
    log = replace(log, chunks=[whole[start:stop] for start, stop in pairwise(bounds)])
    if item_table is not None:
        codes = [column for name in item_text for column in item_table.matches(name)]
        items = item_features(
            item_table, roles.get("arm"), lambda names: feature_frame(item_table, names, codes, [])
        )
        table.notes += [f"In the items: {note}" for note in item_table.notes]
    if items is not None:
        log = log.with_items(items)
        bare = [arm for arm, known in zip(arm_ids, log.items or (), strict=True) if known is None]
        if bare:
            table.notes.append(f"No item features for {len(bare):,} of the arms, such as {shown(bare[0])}.")
    return replace(log, notes=tuple(dict.fromkeys(table.notes)))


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
) -> tuple[pl.DataFrame | None, list[tuple[ArmId, ...]] | None, dict[str, dict[str, Floats]]]:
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
    left_out = {*affinity_arms, *(name for names in roles.values() for name in names)}
    frame = known_frame(table, [name for name in table.columns if name not in left_out], text, features)

    pools = None
    if len(roles["pool"]) > 1:
        raise InputError(
            f"{table.source}: {shown(roles['pool'])} could each be the pool. Remove all but one."
        )
    for name in roles["pool"]:
        column = read_pools(table, name)
        members = ids_from_text(column.members.to_list())
        distinct = [tuple(members[start:stop]) for start, stop in pairwise(column.starts)]
        pools = list(map(distinct.__getitem__, column.rows))
    values = {arm: affinity_values(table, name) for name, arm in affinity_arms.items()}
    if frame is None and pools is None and not values:
        frame = pl.DataFrame(height=table.height)
    return frame, pools, {AFFINITY: values} if values else {}


def read_times(source: Any) -> Floats | None:
    """When each of a table's contexts comes, if a column of a usual name says so."""
    table = load(source, keep_empty_rows=True)
    return next((seconds(table, name) for name in usual_columns(table, "time", [])), None)


def _with_lists(log: Log, table: Table, roles: Roles, kind: str | None) -> Log:
    (whole,) = log.chunks
    order = None
    if whole.pages is not None and whole.positions is not None:
        order = np.lexsort((whole.positions, whole.pages))
        if (np.diff(order) < 0).any():
            whole = whole[order]
            table.notes.append("Moved rows so that those of a page stand together, top slot first.")
    if roles.uniform and whole.pinned is not None:
        whole = replace(whole, propensities=np.where(whole.pinned, 1.0, whole.propensities))

    def refusal(row: int, role: str, remedy: str) -> InputError:
        return table.refusal(row if order is None else int(order[row]), roles.columns[role][0], remedy)

    log = as_lists(replace(log, chunks=[whole]), kind, refusal)
    table.notes += log.notes
    if roles.uniform and log.conditional:
        return replace(log, chunks=[replace(log.chunks[0], propensities=1 / open_arms(log))])
    return log


def _arms(table: Table, roles: Roles, others: Iterable[str]) -> tuple[tuple[ArmId, ...], Ints, Pools, Ints]:
    """The sorted ids, each row's arm, the distinct pools and each row's pool."""
    name, pool_name = roles.columns["arm"][0], roles.get("pool")
    logged = ids(table, name)
    column = None if pool_name is None else read_pools(table, pool_name)
    distinct = {*logged.unique(), *others, *(() if column is None else column.members.unique())}
    arm_ids = tuple(sorted_ids(ids_from_text(list(distinct))))
    texts = list(map(str, arm_ids))
    arms = indices(logged, texts)
    if column is None or pool_name is None:
        return arm_ids, arms, Pools.of([np.arange(len(arm_ids))]), np.zeros(len(arms), np.int64)
    pools = column.over(texts)
    for row in np.flatnonzero(pools.places(column.rows, arms) < 0)[:1].tolist():
        remedy = (
            f"it lacks the row's arm, {shown(logged[row])}. A pool lists every candidate, as in a|b|c. "
            f"If this column is not the pool, name it in {option('features')} or {option('ignore')}."
        )
        raise table.refusal(row, pool_name, remedy)
    return arm_ids, arms, pools, column.rows


def _propensities(table: Table, roles: Roles) -> Floats:
    name = roles.columns["propensity"][0]
    values = numbers(table, name, "propensity")
    for row in np.flatnonzero((values <= 0) | (values > 1))[:1].tolist():
        cause = "Divide percentages by 100" if values[row] > 1 else "Log it without rounding"
        remedy = f"{cause}, or name another column with {option('propensity')}."
        raise table.refusal(row, name, f"a propensity is the chosen arm's probability, in (0, 1]. {remedy}")
    return values


def _positions(table: Table, name: str) -> Ints:
    values = numbers(table, name, "position")
    for row in bad_positions(values)[:1].tolist():
        remedy = f"If this column is not the slot on the page, name it in {option('features')}."
        raise table.refusal(row, name, f"a position is a whole number, from 0 or 1. {remedy}")
    return values.astype(np.int64)


def _pins(table: Table, name: str) -> Array | None:
    values = numbers(table, name, "pin")
    for row in np.flatnonzero((values != 0) & (values != 1))[:1].tolist():
        remedy = f"If this column does not mark fixed slots, name it in {option('features')}."
        raise table.refusal(row, name, f"a slot is pinned or not: write true or false. {remedy}")
    return values == 1 if values.any() else None


def _numbered(table: Table, name: str, owner: str) -> Ints:
    texts = ids(table, name, owner)
    return indices(texts, texts.unique(maintain_order=True))


def _affinities(table: Table, used: list[str], arm_ids: tuple[ArmId, ...]) -> dict[str, Floats]:
    by_arm = {arm: name for name, arm in affinity_columns(table).items() if name in used}
    if not by_arm:
        return {}
    values = np.zeros((table.height, len(arm_ids)))
    for index, arm in enumerate(map(str, arm_ids)):
        if arm in by_arm:
            values[:, index] = affinity_values(table, by_arm[arm])
    if len(by_arm) < len(arm_ids):
        table.notes.append(
            f"Took affinity as 0 for {len(arm_ids) - len(by_arm):,} arms with no column of it."
        )
    return {AFFINITY: values}
