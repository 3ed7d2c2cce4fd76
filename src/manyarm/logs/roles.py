"""Which column is the arm, which the reward, and so on: as the options say, or else by their usual names."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from manyarm.errors import InputError, shown
from manyarm.logs.grid import HEADER_HINT
from manyarm.logs.packed import POOL_AFFINITY
from manyarm.logs.table import Table, plain
from manyarm.logs.times import holds_times
from manyarm.logs.wording import option

type Names = str | Iterable[str] | None

AFFINITY = "affinity"
UNIFORM, ESTIMATE = "uniform", "estimate"
# Names that `Log.write` gives, so that its files need no options.
OBJECTIVE, USER_NUMBER, MARGINAL_PROPENSITY = "reward.", "user_number", "marginal_propensity"
ESTIMATED_PREFIX = "estimated_"
USUAL_NAMES = {
    "arm": "arm arm_id action action_id chosen_arm chosen_action item item_id article_id variant treatment",
    "reward": "reward click clicked is_click",
    "propensity": "propensity propensity_score pscore probability prob action_prob action_probability "
    f"{MARGINAL_PROPENSITY} {ESTIMATED_PREFIX}propensity {ESTIMATED_PREFIX}{MARGINAL_PROPENSITY}",
    "time": "time timestamp datetime event_time time_ms ts",
    "position": "position slot",
    "pool": "pool candidates available_arms",
    "user": USER_NUMBER,
}

# Looked for only beside a position. The first that exists is taken.
_PAGE_NAMES = "page_id decision_id slate_id list_id request_id impression_id id"
# What `manyarm export` says of each decision. A table that has the first five is taken for its file.
_SERVICE_COLUMNS = "version learned state group pool_probabilities shadow_arm shadow_propensity missing"

_USUAL = {role: set(map(plain, names.split())) for role, names in USUAL_NAMES.items()}
# As in the Open Bandit Dataset.
_AFFINITY_COLUMN = re.compile(r"user[-_ ]item[-_ ]affinity[-_ ](.+)", re.IGNORECASE)


@dataclass
class Roles:
    """The columns that say what happened, as against the features."""

    columns: dict[str, list[str]] = field(default_factory=dict)  # by role; only rewards may be several
    uniform: bool = False  # also as a stand-in for propensities that are yet to be estimated

    def get(self, role: str) -> str | None:
        return next(iter(self.columns.get(role, ())), None)


def listed(table: Table, role: str, names: Names) -> list[str]:
    """The names in an option: a list, or text with commas."""
    if names is None:
        return []
    if isinstance(names, str):
        return (
            [names] if table.matches(names) else [name.strip() for name in names.split(",") if name.strip()]
        )
    if not isinstance(names, Iterable):
        raise InputError(f"{option(role)} is {shown(names)}: give column names, as text.")
    return [name for entry in names for name in listed(table, role, str(entry))]


def resolved(table: Table, role: str, names: Names) -> list[str]:
    """The columns that an option names. `affinity` stands for all the affinity columns."""
    columns: list[str] = []
    for name in listed(table, role, names):
        found = table.matches(name)
        if not found and plain(name) in (AFFINITY, f"useritem{AFFINITY}"):
            found = [*affinity_columns(table), *table.matches(POOL_AFFINITY.rstrip("."))]
        if not found:
            raise table.unknown(name, role)
        columns += found
    return list(dict.fromkeys(columns))


def affinity_columns(table: Table) -> dict[str, str]:
    """For each affinity column, the id of its arm."""
    return {name: match[1] for name in table.columns if (match := _AFFINITY_COLUMN.fullmatch(name))}


def usual_columns(table: Table, role: str, taken: Iterable[str] = ()) -> list[str]:
    """The columns that have one of the role's usual names, and the right kind of value."""
    free = [name for name in table.columns if name not in taken]
    found = [name for name in free if plain(name) in _USUAL[role]]
    if role == "time":
        # A date is the coarser of the two, so it serves only where there is no time.
        dates = [name for name in free if plain(name) == "date"]
        found, dates = (
            [name for name in names if holds_times(table.columns[name])] for names in (found, dates)
        )
        return found or dates
    if role == "reward":
        return found or [name for name in free if name.lower().startswith(OBJECTIVE)]
    if role == "position":
        return [name for name in found if _starts_with_numbers(table.columns[name])]
    return found


def find_roles(
    table: Table,
    given: Mapping[str, Names],
    ignored: list[str],
    features: list[str],
    joined_by: str | None = None,
) -> Roles:
    """A column that any option names is not looked at for another role.

    With `joined_by`, the name of its ids, the table is one of decisions, whose rewards are elsewhere.
    """
    propensity = given["propensity"]
    word = propensity if isinstance(propensity, str) else None
    roles = Roles(uniform=word in (UNIFORM, ESTIMATE))
    taken = dict.fromkeys(features, "features") | dict.fromkeys(ignored, "ignore")
    for role, names in given.items():
        if names is None or (role == "propensity" and roles.uniform):
            continue
        found = roles.columns[role] = resolved(table, role, names)
        if not found or (len(found) > 1 and role != "reward"):
            raise InputError(f"{table.source}: {option(role)} is {shown(names)}, but must name one column.")
        for name in found:
            # When and where a decision is made are known beforehand, so they may be features too.
            if name in taken and not (taken[name] == "features" and role in ("time", "position")):
                both = f"{option(role)} and {option(taken[name])}"
                raise InputError(f"{table.source}: column {shown(name)} is named in both {both}. Keep one.")
            taken[name] = role

    if joined_by is not None:
        roles.columns |= {"id": [joined_by], "reward": []}
    lacking: list[str] = []
    for role in USUAL_NAMES:
        if role in roles.columns:
            continue
        found = roles.columns[role] = usual_columns(table, role, taken)
        names = " and ".join(map(shown, found))
        if role == "propensity" and word == ESTIMATE:
            table.notes += [f"Left out {names}, as the propensities are to be estimated."] * bool(found)
        elif role == "propensity" and roles.uniform:
            left_out = f", and left out {names}" if found else ""
            table.notes.append(f"Took the arms as drawn uniformly{left_out}.")
        elif role == "reward" and found and found[0].lower().startswith(OBJECTIVE):
            continue
        elif len(found) > 1:
            raise InputError(
                f"{table.source}: {names} could each be the {role}. Pick one with {option(role)}."
            )
        elif found:
            if plain(found[0]) != role or role in ("time", "position"):
                table.notes.append(f"Took column {names} as the {role}.")
        elif role in ("arm", "reward", "propensity"):
            lacking.append(role)
    if lacking:
        raise _lacking(table, lacking)
    if roles.get("position"):
        _find_pages(table, roles, taken)
    names = _SERVICE_COLUMNS.split()
    if all(name in table.columns for name in names[:5]):
        roles.columns["service"] = [name for name in names if name in table.columns and name not in taken]
    return roles


def _find_pages(table: Table, roles: Roles, taken: Iterable[str]) -> None:
    free = {plain(name): name for name in table.columns if name not in taken}
    if "page" not in roles.columns:
        slots = table.columns[roles.columns["position"][0]].n_unique()
        found = [free[name] for name in map(plain, _PAGE_NAMES.split()) if name in free]
        found = roles.columns.get("id") or found
        # Ids that never repeat, though slots differ, are those of rows.
        for name in [it for it in found if slots == 1 or table.columns[it].n_unique() < table.height][:1]:
            roles.columns["page"] = [name]
            table.notes.append(f"Took column {shown(name)} as the page.")
    if "page" in roles.columns and "pinned" in free:
        roles.columns["pinned"] = [free["pinned"]]
        table.notes.append(f"Took column {shown(free['pinned'])} as marking the slots that were fixed.")


def _lacking(table: Table, roles: list[str]) -> InputError:
    parts = [
        f"{table.source} has no column with a usual name for the {role}: name it with {option(role)}."
        for role in roles[:1]
        if role != "propensity"
    ]
    if roles[:2] == ["arm", "reward"]:
        parts.append(f"Nor has it one for the reward: name that with {option('reward')}.")
    if "propensity" in roles:
        parts.append(
            f"{'It' if parts else table.source} has no propensities: the probability with which each row's "
            f"arm was chosen. If a column holds them, name it with {option('propensity')}. If the arms were "
            f"drawn uniformly at random, say so with {option('propensity', UNIFORM)}. Otherwise collect a "
            f"log that records `decision.propensity`, or use {option('propensity', ESTIMATE)}, whose results "
            "are biased if the logger used anything that the log lacks."
        )
    return InputError(" ".join([*parts, _column_list(table)]))


def _column_list(table: Table) -> str:
    names = list(table.columns)
    found = f"Columns: {', '.join(map(shown, names[:30])) or 'none'}{', ...' if len(names) > 30 else '.'}"
    if {"arms", "propensities"} <= table.columns.keys():
        return f"{found} If these are saved decisions, give Log.from_decisions each one's Decision.from_json."
    if table.untyped and len(names) == 1 and " " in names[0]:
        return f"{found} Spaces do not divide columns: use commas or tabs, under a line of names."
    unknown = table.untyped and not any(plain(name) in usual for name in names for usual in _USUAL.values())
    return f"{found} {HEADER_HINT}" if unknown else found


def _starts_with_numbers(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical):
        return column.dtype.is_numeric()
    return bool(column.drop_nulls().head(100).cast(pl.String).cast(pl.Float64, strict=False).count())
