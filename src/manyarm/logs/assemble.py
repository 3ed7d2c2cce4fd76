"""From the columns of a table to a `Log`, checked."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import polars as pl

from manyarm.arms import ArmId, ids_from_text, sorted_ids
from manyarm.errors import InputError, shown
from manyarm.logs.columns import bad_positions
from manyarm.logs.features import affinity_values, feature_frame
from manyarm.logs.frames import BadRows
from manyarm.logs.gaps import MISSING, made_up_for
from manyarm.logs.grid import TOTAL
from manyarm.logs.limits import check_affinities
from manyarm.logs.lists import MARGINAL, as_lists, open_arms
from manyarm.logs.log import ESTIMATED, Chunk, Log, Pools
from manyarm.logs.packed import POOL_AFFINITY, pool_affinities, sparse_contexts
from manyarm.logs.pages import page_break
from manyarm.logs.pool_column import indices, read_pools
from manyarm.logs.rewards import Join
from manyarm.logs.roles import (
    AFFINITY,
    ESTIMATED_PREFIX,
    MARGINAL_PROPENSITY,
    OBJECTIVE,
    Names,
    Roles,
    affinity_columns,
    find_roles,
    usual_columns,
)
from manyarm.logs.table import CONTEXT_ARRAY, Table, plain
from manyarm.logs.times import seconds
from manyarm.logs.users import user_numbers, usual_user
from manyarm.logs.values import ids, numbers
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class Request:
    """What the options of `read_log` say about a table's columns."""

    named: Mapping[str, Names]  # by role
    features: list[str] | None
    ignored: list[str]
    categorical: list[str]
    propensity_kind: str | None
    join: Join | None
    number_users: Callable[[Table, str], Ints] = user_numbers


def assembled(table: Table, request: Request) -> Log:
    """A log with a chunk for each file, and no item features."""
    return table.parsed(lambda rows: _whole_pages(rows, request))


def _whole_pages(table: Table, request: Request) -> Log:
    _check_totals(table)
    join = request.join
    roles = find_roles(
        table, request.named, request.ignored, request.features or [], None if join is None else join.own_id
    )
    if not roles.get("user"):
        spoken_for = [*request.ignored, *request.categorical, *(request.features or ())]
        roles.columns["user"] = usual_user(table, {*spoken_for, *chain(*roles.columns.values())})
    kept = np.ones(table.height, bool)
    try:
        if join is None:
            return _log(table, roles, request)
        joined, finished = join.joined(table, roles)
        kept = finished
        return _log(joined.only(kept), roles, request)
    except BadRows as fault:
        fault.rows = np.flatnonzero(kept)[fault.rows]
        # The propensities of a page's slots depend on each other, so it is skipped whole.
        if (page := roles.get("page")) is not None:
            pages = table.columns[page]
            fault.rows = np.union1d(fault.rows, pages.is_in(pages[fault.rows].implode()).arg_true())
        raise


def _log(table: Table, roles: Roles, request: Request) -> Log:
    text, chosen = request.categorical, request.features or []
    affinity_arms = affinity_columns(table)
    arm_ids, arms, pools, pool_rows = _arms(table, roles, affinity_arms.values())
    earned = {name: numbers(table, name, "reward") for name in roles.columns["reward"]}
    if MISSING in roles.columns.get("service", ()):
        earned = {name: made_up_for(table, name, values, arms) for name, values in earned.items()}
    propensities = 1 / pools.sizes[pool_rows] if roles.uniform else _propensities(table, roles)
    time, position, user = roles.get("time"), roles.get("position"), roles.get("user")
    page, pins = roles.get("page"), roles.get("pinned")

    left_out = {name for names in roles.columns.values() for name in names if name not in text}
    left_out.update(
        *(roles.columns.get(role, ()) for role in ("arm", "reward", "propensity", "pool", "user", "page"))
    )
    used = [name for name in table.columns if name not in left_out] if request.features is None else chosen
    used = [name for name in used if name not in request.ignored and name in table.columns]
    for name in usual_columns(table, "reward", table.columns.keys() - used):
        table.notes.append(f"{shown(name)} is a feature. If it is an outcome, name it in {option('ignore')}.")
    listed = pool_affinities(table, used, pools if roles.get("pool") else None, pool_rows, len(arm_ids))
    plain_names = [name for name in used if name not in affinity_arms and not name.startswith(POOL_AFFINITY)]
    sparse = sparse_contexts(table, plain_names)
    whole = Chunk(
        contexts=_contexts(feature_frame(table, plain_names, text, chosen)) if sparse is None else sparse,
        arms=arms,
        rewards=np.column_stack(list(earned.values())),
        propensities=propensities,
        pools=pool_rows,
        times=None if time is None else seconds(table, time),
        positions=None if position is None else _positions(table, position),
        affinities=_affinities(table, used, arm_ids) | listed,
        users=None if user is None else request.number_users(table, user),
        pages=None if page is None else _page_numbers(table, page),
        pinned=None if pins is None else _pins(table, pins),
    )
    log = Log(
        [whole],
        arm_ids,
        pools,
        tuple(
            name[len(OBJECTIVE) :] if name.lower().startswith(OBJECTIVE) else name
            for name in roles.columns["reward"]
        ),
        column_names={role: name for role in ("arm", "pool") for name in roles.columns[role]},
    )
    header = plain(roles.get("propensity") or "")
    marginal = whole.positions is not None and header.endswith(plain(MARGINAL_PROPENSITY))
    if header.startswith(plain(ESTIMATED_PREFIX)) and not roles.uniform:
        log = replace(log, estimated=True)
        table.notes.append(ESTIMATED)
    log = _with_lists(log, table, roles, request.propensity_kind or (MARGINAL if marginal else None))
    (whole,) = log.chunks
    bounds = sorted({page_break(whole.pages, row) for row in np.cumsum([0, *table.sizes]).tolist()})
    log = replace(log, chunks=[whole[start:stop] for start, stop in pairwise(bounds)])
    return replace(log, notes=tuple(dict.fromkeys(table.notes)), counts=dict(table.counts))


def _check_totals(table: Table) -> None:
    """A row of sums below the data could pass for an arm named Total."""
    lasts = (np.cumsum(table.sizes) - 1)[np.array(table.sizes) > 2]
    for name in [name for name in table.columns if name in table.untyped][:3]:
        if (column := table.columns[name]).dtype != pl.String:
            continue
        labelled = column.gather(lasts).str.contains(TOTAL).fill_null(False)
        if labelled.any() and (faults := column.str.contains(TOTAL)).sum() == labelled.sum():
            table.refuse(faults, name, "the row looks like one of totals. Remove it.")


def _contexts(frame: pl.DataFrame | None) -> pl.DataFrame | Floats | None:
    """An array, where `Log.write` has saved one."""
    if frame is None or frame.columns != [f"{CONTEXT_ARRAY}.{place}" for place in range(frame.width)]:
        return frame
    complete = all(column.dtype == pl.Float64 and not column.has_nulls() for column in frame)
    return frame.to_numpy(order="c", writable=True) if complete else frame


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

    def refusal(rows: Ints, role: str, remedy: str) -> InputError:
        rows = rows if order is None else order[rows]
        return BadRows(str(table.refusal(int(rows[0]), roles.columns[role][0], remedy)), rows)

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
    for row in np.flatnonzero(strays := pools.places(column.rows, arms) < 0)[:1].tolist():
        remedy = (
            f"it lacks the row's arm, {shown(logged[row])}. A pool lists every candidate, as in a|b|c. "
            f"If this column is not the pool, name it in {option('features')} or {option('ignore')}."
        )
        table.refuse(strays, pool_name, remedy)
    return arm_ids, arms, pools, column.rows


def _propensities(table: Table, roles: Roles) -> Floats:
    name = roles.columns["propensity"][0]
    values = numbers(table, name, "propensity")
    for row in np.flatnonzero(faults := (values <= 0) | (values > 1))[:1].tolist():
        cause = "Divide percentages by 100" if values[row] > 1 else "Log it without rounding"
        remedy = f"{cause}, or name another column with {option('propensity')}."
        table.refuse(faults, name, f"a propensity is the chosen arm's probability, in (0, 1]. {remedy}")
    return values


def _positions(table: Table, name: str) -> Ints:
    values = numbers(table, name, "position")
    if len(rows := bad_positions(values)):
        remedy = f"If this column is not the slot on the page, name it in {option('features')}."
        table.refuse(
            np.isin(np.arange(len(values)), rows),
            name,
            f"a position is a whole number, from 0 or 1. {remedy}",
        )
    return values.astype(np.int64)


def _pins(table: Table, name: str) -> Array | None:
    values = numbers(table, name, "pin")
    if (faults := (values != 0) & (values != 1)).any():
        remedy = f"If this column does not mark fixed slots, name it in {option('features')}."
        table.refuse(faults, name, f"a slot is pinned or not: write true or false. {remedy}")
    return values == 1 if values.any() else None


def _page_numbers(table: Table, name: str) -> Ints:
    texts = ids(table, name, "a page")
    return indices(texts, texts.unique(maintain_order=True))


def _affinities(table: Table, used: list[str], arm_ids: tuple[ArmId, ...]) -> dict[str, Floats]:
    by_arm = {arm: name for name, arm in affinity_columns(table).items() if name in used}
    if not by_arm:
        return {}
    check_affinities(table.source, table.height * len(arm_ids), table.height * len(by_arm))
    values = np.zeros((table.height, len(arm_ids)))
    for index, arm in enumerate(map(str, arm_ids)):
        if arm in by_arm:
            values[:, index] = affinity_values(table, by_arm[arm])
    if len(by_arm) < len(arm_ids):
        table.notes.append(
            f"Took affinity as 0 for {len(arm_ids) - len(by_arm):,} arms with no column of it."
        )
    return {AFFINITY: values}
