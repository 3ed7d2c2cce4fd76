"""Decisions joined by id to a separate table of rewards, each of which counts if it came within a wait."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manyarm.errors import InputError, number, shown, unknown_name, within
from manyarm.logs.roles import Names, Roles, listed, resolved, usual_columns
from manyarm.logs.table import Table, plain
from manyarm.logs.times import date_like, only_dates, seconds, shown_time
from manyarm.logs.values import check_zeros, ids, numbers
from manyarm.logs.wording import counted, option
from manyarm.numerics.arrays import Array, Floats, Ints

REPEATS = ("first", "sum", "max")

_ID_NAMES = "decision_id event_id request_id impression_id page_id slate_id list_id id"
_TIME_NAMES = "reward_time click_time rewarded_at clicked_at created_at"
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
# A silence in which this many rewards were due is a gap in their table. By chance it comes 1 in 20,000 times.
_DUE = 10


@dataclass(frozen=True)
class Window:
    wait: float | None
    until: float | None
    default: float
    repeats: str

    @classmethod
    def of(cls, wait: Any, until: Any, default: Any, repeats: str | None) -> Window:
        if repeats not in (None, *REPEATS):
            raise unknown_name("rule for repeats", repeats, REPEATS)
        if until is not None:
            if wait is None:
                raise InputError(f"{option('until')} needs {option('wait')}.")
            given = Table.of("until", {"until": pl.Series([until])}, 1, lambda _: "The option")
            until = seconds(given, "until", "Give the moment at which the rewards were exported.")[0]
        default = 0.0 if default is None else number("default_reward", default)
        return cls(None if wait is None else duration(wait), until, default, repeats or REPEATS[0])


def duration(wait: Any) -> float:
    """Seconds, from a number, a timedelta or text such as 10m."""
    if isinstance(wait, datetime.timedelta):
        wait = wait.total_seconds()
    elif isinstance(wait, str):
        match = re.fullmatch(r"(\d+\.?\d*) *([a-z]*)", wait.strip())
        if match is None or match[2] not in _UNITS:
            raise InputError(f"wait is {shown(wait)}: give seconds, or a time such as 10m, 4h or 2d.")
        wait = float(match[1]) * _UNITS[match[2]]
    return within("wait", wait, 0)


class _Arrivals(NamedTuple):
    """The rows of the rewards, read."""

    table: Table
    rows: Ints  # the row of the decisions that each is for, or -1
    times: Floats | None
    values: Floats  # NaN where the row says nothing of an objective


class Join:
    """A table of rewards, and which of its columns mean what."""

    def __init__(
        self, decisions: Table, rewards: Table, on: Names, reward: Names, ignored: list[str], window: Window
    ) -> None:
        self.rewards, self.window, self.ignored = rewards, window, ignored
        self.own_id, self.id = _id_columns(decisions, rewards, on)
        self.named = resolved(rewards, "reward", reward)

    def joined(self, decisions: Table, roles: Roles) -> tuple[Table, Array]:
        """The decisions with their rewards, whose names `roles` gets, and the rows whose wait is over."""
        own_time = roles.get("time")
        if self.window.wait is not None and own_time is None:
            raise InputError(
                f"{decisions.source} has no times, which a wait needs: name them with {option('time')}."
            )
        keys = _own_keys(decisions, self.own_id, roles)
        times = None if own_time is None else seconds(decisions, own_time)
        columns = {role: self._column(role, roles) for role in ("time", "position", "arm") if roles.get(role)}
        found = {role: name for role, name in columns.items() if name is not None}
        names = self._reward_columns(found.values())
        came = self.rewards.parsed(lambda table: self._arrivals(table, decisions, keys, times, found, names))
        decisions.counts += came.table.counts
        decisions.notes += [f"In the rewards: {note}" for note in came.table.notes]

        finished, late = np.ones(decisions.height, bool), np.zeros(len(came.rows), bool)
        if self.window.wait is not None:
            assert times is not None and own_time is not None
            _check_precise(decisions, own_time, times, self.window.wait)
            # A page is finished or not as a whole.
            latest = pl.DataFrame({"id": keys["id"], "time": times}).select(pl.max("time").over("id"))
            finished = (
                _after(self._end(decisions, times, came), latest.to_series().to_numpy()) >= self.window.wait
            )
            if came.times is not None:
                late = (came.rows >= 0) & (_after(came.times, times[came.rows]) > self.window.wait)
        timely = (came.rows >= 0) & ~late
        if not finished.any() or not timely.any():
            cause = "No reward came within the wait" if finished.any() else "No decision's wait is over"
            raise InputError(
                f"{cause}, in {decisions.source} and {self.rewards.source}. Check {option('wait')}, "
                f"{option('until')}, and that both tables are in one time zone."
            )
        for name, values in zip(names, came.values.T, strict=False):
            if np.isnan(values[timely]).all():
                raise InputError(
                    f"{self.rewards.source}: column {shown(name)} is empty in every row that came in time. "
                    f"Fill it, or name another with {option('reward')}. If each row is a reward "
                    f"of 1, name the column in {option('ignore')} instead."
                )
        values, repeated, answered = self._combined(came, timely & finished[came.rows], decisions.height)
        counts = {
            "late": late.sum(),
            "orphan": (came.rows < 0).sum(),
            "repeated": repeated,
            "unfinished": (~finished).sum(),
            "silent": (finished & ~answered).sum(),
        }
        decisions.counts.update({cause: int(count) for cause, count in counts.items()})
        decisions.notes += self._notes(decisions, came, int(finished.sum()))

        roles.columns["reward"] = names or ["reward"]
        # Outcomes that the decisions hold too must not be taken for features.
        for name in list(decisions.columns):
            if plain(name) in map(plain, roles.columns["reward"]):
                decisions.notes.append(f"Left out {shown(name)} of the decisions, as the rewards have it.")
                decisions.columns = {key: it for key, it in decisions.columns.items() if key != name}
        added = dict(zip(roles.columns["reward"], map(pl.Series, values.T), strict=True))
        return replace(decisions, columns=decisions.columns | added), finished

    def _column(self, role: str, roles: Roles) -> str | None:
        """The rewards' column for a role: one named like that of the decisions, or by a usual name."""
        table, taken = self.rewards, [self.id, *self.named, *self.ignored]
        found = [name for name in table.matches(roles.columns[role][0]) if name not in taken]
        found = found or usual_columns(table, role, taken)
        if role == "time":
            found = found or [
                name
                for name in table.columns
                if name not in taken
                and (plain(name) in map(plain, _TIME_NAMES.split()) or date_like(table.columns[name]))
            ]
        if len(found) > 1:
            raise InputError(
                f"{table.source}: {shown(found)} could each be the {role}. "
                f"Name all but one in {option('ignore')}."
            )
        return next(iter(found), None)

    def _reward_columns(self, taken: Iterable[str]) -> list[str]:
        """None, if the table is a bare list of events."""
        table, taken = self.rewards, {self.id, *taken, *self.ignored}
        others = [name for name in table.columns if name not in taken and plain(name) != "rewardid"]
        usual = usual_columns(table, "reward", taken) or [name for name in others if plain(name) == "value"]
        if self.named or len(usual) == 1:
            return self.named or usual
        if others:
            raise InputError(
                f"{table.source} has no one column that is clearly the reward: "
                f"name one of {shown(usual or others)} "
                f"with {option('reward')}. If each row is a reward of 1, name them in {option('ignore')}."
            )
        return []

    def _arrivals(
        self,
        table: Table,
        decisions: Table,
        keys: pl.DataFrame,
        own_times: Floats | None,
        found: dict[str, str],
        names: list[str],
    ) -> _Arrivals:
        theirs = _keys(table, self.id, found.get("position"), found.get("arm"))
        check_zeros(table, self.id, keys["id"], decisions.source)
        check_zeros(decisions, self.own_id, theirs["id"], table.source)
        if theirs.width == 1 and keys["id"].is_duplicated().any():
            raise InputError(
                f"{table.source} does not say which slot of a list each reward is for: "
                "give it a column of positions or of arms, named as in the decisions."
            )
        matched = theirs.join(
            keys.with_row_index().unique(theirs.columns), theirs.columns, "left", maintain_order="left"
        )
        rows = matched["index"].cast(pl.Int64).fill_null(-1).to_numpy()
        known = theirs["id"].is_in(keys["id"].implode()).to_numpy()
        if not known.any():
            raise InputError(
                f"No id in column {shown(self.id)} of {table.source}, such as {shown(theirs['id'][0])}, "
                f"is in column {shown(self.own_id)} of {decisions.source}. "
                f"Name the ids with {option('join_on')}."
            )
        slot = found.get("position") or found.get("arm") or self.id
        table.refuse(
            known & (rows < 0), slot, "its decision has no such slot or arm. Write them as the decisions do."
        )
        times = None
        if "time" in found:
            assert own_times is not None
            times = seconds(table, found["time"], "Rewrite it, or remove the row.")
            self._check_times(
                table, found["time"], times, np.where(known, _after(times, own_times[rows]), np.nan)
            )
        columns = [numbers(table, name, "reward", gaps=True) for name in names]
        if not names:
            table.notes.append("Took each row as a reward of 1.")
        values = np.column_stack(columns or [np.ones(table.height)])
        if empty := int(np.isnan(values).all(axis=1).sum()):
            table.notes.append(f"Took {counted(empty, 'row')} with no value as no reward.")
        # Another delivery of one reward is no second reward.
        for name in table.matches("reward_id")[:1]:
            firsts = theirs.with_columns(reward=ids(table, name, "a reward")).to_struct().is_first_distinct()
            table.counts["repeated"] += int((~firsts & pl.Series(known)).sum())
            values[~firsts.to_numpy()] = np.nan
        return _Arrivals(table, rows, times, values)

    def _check_times(self, table: Table, name: str, times: Floats, delays: Floats) -> None:
        if self.window.wait is None:
            raise InputError(
                f"Say how long a decision waits for its reward with {option('wait')}, as in 10m, 4h or 2d. "
                f"In {table.source}, 99% came within {np.nanquantile(delays, 0.99):,.0f} seconds."
            )
        _check_precise(table, name, times, self.window.wait)
        remedy = "it is before its decision, by more than the wait. Give both tables one time zone."
        table.refuse(delays < -self.window.wait, name, remedy)
        if early := int((delays < 0).sum()):
            table.notes.append(
                f"Kept {counted(early, 'reward')} timed before the decision: check the clocks."
            )

    def _end(self, decisions: Table, times: Floats, came: _Arrivals) -> float:
        """The moment up to which every reward is in the table."""
        assert self.window.wait is not None
        rewarded = np.unique(came.rows[came.rows >= 0])
        heard = times[rewarded] if came.times is None else came.times
        start, stop = heard.min(), heard.max()
        rate = len(rewarded) / max(int(((times >= start - self.window.wait) & (times <= stop)).sum()), 1)
        if rate * (times < start - self.window.wait).sum() > _DUE:
            decisions.notes.append(
                f"The rewards start at {shown_time(start)}, long after the decisions. If earlier rewards are "
                "missing, add them or remove their decisions, which now count as having earned nothing."
            )
        if self.window.until is not None:
            return self.window.until
        if rate * (times > stop + self.window.wait).sum() > _DUE:
            decisions.notes.append(
                f"The rewards stop at {shown_time(stop)}, long before the decisions, so were taken to end "
                f"there. If they are complete to a later time, give it with {option('until')}."
            )
            return float(stop)
        return float(max(stop, times.max()))

    def _combined(self, came: _Arrivals, used: Array, height: int) -> tuple[Floats, int, Array]:
        """Each decision's rewards, how many rows repeated an earlier one, and which decisions had any."""
        order = np.flatnonzero(used)
        if came.times is not None:
            order = order[np.argsort(came.times[order], kind="stable")]
        result = np.full((height, came.values.shape[1]), self.window.default)
        repeated, answered = np.zeros(len(used), bool), np.zeros(height, bool)
        for column, values in zip(result.T, came.values.T, strict=True):
            said = ~np.isnan(values[order])
            answered[came.rows[order[said]]] = True
            if self.window.repeats == "first":
                # A row for a click, with a spend of 0, must not hide the purchase that follows.
                said &= values[order] != self.window.default
            given = pl.DataFrame({"row": came.rows[order[said]], "value": values[order[said]]})
            repeated[order[said]] |= ~given["row"].is_first_distinct().to_numpy()
            totals = given.group_by("row").agg(getattr(pl.col("value"), self.window.repeats)())
            column[totals["row"].to_numpy()] = totals["value"].to_numpy()
        return result, int(repeated.sum()), answered

    def _notes(self, decisions: Table, came: _Arrivals, finished: int) -> list[str]:
        counts, wait = decisions.counts, self.window.wait
        timely = "" if wait is None else f" within {wait:,.10g} seconds"
        notes = [
            f"Joined the rewards by {shown(self.own_id)}. Of {counted(finished, 'row')}, "
            f"{counts['silent']:,} had no reward{timely}, and got {self.window.default:g}. "
            f"Rewards that were late: {counts['late']:,}; for no known decision: {counts['orphan']:,}; "
            f"repeated: {counts['repeated']:,}."
        ]
        if counts["repeated"]:
            notes.append(
                f"Took the {self.window.repeats} of repeated rewards. Choose with {option('repeats')}."
            )
        if counts["unfinished"]:
            notes.append(
                f"Left out {counted(counts['unfinished'], 'row')} whose wait was not over when the data ends."
            )
        if came.times is None:
            unfinished = ", and no decision as unfinished" if wait is None else ""
            notes.append(f"Without times in both tables, no reward was taken as late{unfinished}.")
        return notes


def _id_columns(decisions: Table, rewards: Table, on: Names) -> tuple[str, str]:
    names = listed(decisions, "join_on", on)
    if not names:
        found = [
            [name for usual in _ID_NAMES.split() for name in it.matches(usual)[:1]]
            for it in (decisions, rewards)
        ]
        # The rewards' own `id` numbers them, where they also have a `decision_id`.
        for theirs in found[1][:1]:
            names = [*(decisions.matches(theirs) or found[0])[:1], theirs] if found[0] else []
    if len(names) not in (1, 2):
        raise InputError(
            f"Name the column of ids that {decisions.source} and {rewards.source} share with "
            f"{option('join_on')}, or give its name in each, as in id,decision_id."
        )
    return resolved(decisions, "join_on", names[:1])[0], resolved(rewards, "join_on", names[-1:])[0]


def _keys(table: Table, name: str, position: str | None, arm: str | None) -> pl.DataFrame:
    keys = {"id": ids(table, name, "a decision")}
    if position is not None:
        keys["position"] = pl.Series(numbers(table, position, "position"))
    if arm is not None:
        keys["arm"] = ids(table, arm)
    return pl.DataFrame(keys)


def _own_keys(decisions: Table, name: str, roles: Roles) -> pl.DataFrame:
    keys = _keys(decisions, name, roles.get("position"), roles.get("arm"))
    remedy = f"an earlier row has the same id. Remove one, or for slots of a list give {option('position')}."
    decisions.refuse(~keys.drop("arm").to_struct().is_first_distinct(), name, remedy)
    return keys


def _after(later: Floats | float, earlier: Floats) -> Floats:
    """To the microsecond, so that a reward at the very end of its wait is in time."""
    return np.round(later - earlier, 6)


def _check_precise(table: Table, name: str, times: Floats, wait: float) -> None:
    if wait % 86_400 and only_dates(table.columns[name], times):
        raise table.refusal(
            0, name, "dates cannot time so short a wait. Give times of day, or wait whole days."
        )
