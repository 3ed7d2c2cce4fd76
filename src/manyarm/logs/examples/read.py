"""From files of examples to a `Log`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from manyarm.arms import ArmId
from manyarm.errors import LARGEST_VALUE, InputError, shown
from manyarm.logs.examples.actions import Actions, Arms, Offers
from manyarm.logs.examples.contexts import contexts_of, frame_of
from manyarm.logs.examples.entries import Entries, scanned
from manyarm.logs.examples.layout import Layout
from manyarm.logs.examples.options import Options
from manyarm.logs.examples.reading import Reading, Rows, compacted, distinct, fault
from manyarm.logs.examples.recognise import ExampleFiles, Format
from manyarm.logs.examples.slots import check_slots, check_spread, narrowed, with_slot_features
from manyarm.logs.examples.users import users_of
from manyarm.logs.examples.vw_json import JsonReader
from manyarm.logs.examples.vw_text import read_text
from manyarm.logs.examples.yahoo import read_yahoo, stray_problem, strays, yahoo_contexts
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.logs.scanners.entries import NOT_ONE
from manyarm.logs.scanners.tokens import TAG
from manyarm.logs.table import Table
from manyarm.logs.times import seconds
from manyarm.numerics.arrays import Floats, Ints

# A probability of 1, allowing for single precision.
_SURE = 1 - 1e-4


def read_examples(files: ExampleFiles, arguments: Mapping[str, Any]) -> Log:
    """`arguments` are those of `read_log`."""
    options = Options(files, arguments)
    reading = Reading(files, options.style.codec, options.style.skip_bad_rows)
    return _log(reading, options, Layout())


def read_unlabelled(
    files: ExampleFiles,
    column_names: Mapping[str, str],
    arms: Sequence[ArmId] | None,
    known: Sequence[ArmId],
    items: Any,
) -> Log:
    """A row for each event, to decide for. `column_names` and the `known` arms are the model's.

    A line of cb that lists no actions is offered `arms`, or else those known.
    """
    layout = Layout.of(column_names)
    reading = Reading(files, wants_labels=False, numbered=layout.arm is None if layout.settled else None)
    arm = None if files.format == Format.YAHOO else layout.arm
    log = _log(reading, Options(files, {"arm": arm, "items": items}), layout, arms or known)
    if arms and not reading.numbered:
        raise InputError(f"{files.source} gives each event its own actions: leave out --arms.")
    (rows,) = log.chunks
    if rows.positions is not None:
        rows = replace(rows[np.flatnonzero(rows.positions == 0)], positions=None, pages=None)
    return replace(log, chunks=[rows], conditional=False, notes=tuple(reading.skip_notes()))


def _log(reading: Reading, options: Options, layout: Layout, usual: Sequence[ArmId] = ()) -> Log:
    rows = _sound_rows(reading, options)
    bodies = scanned(reading)
    options.know(bodies.names)
    if not layout.settled:
        layout.ignored, layout.categories = options.names("ignore"), options.names("categorical")
    bodies = bodies.without(bodies.named(layout.ignored))
    _check_features(reading, rows, bodies, bodies.unusable(), bodies.problem)
    if reading.files.format == Format.YAHOO:
        _check_features(reading, rows, bodies, strays(bodies), partial(stray_problem, bodies))
    rows = _some(reading, reading.without_bad(rows))
    check_spread(reading, rows, bodies)
    bodies = bodies.as_categories(bodies.named(layout.categories))

    offers, chosen, paged = Offers.of(reading.runs, rows.menus), rows.chosen, bool(rows.positions.any())
    if single := narrowed(reading, rows, offers):
        (offers, chosen), paged = single, False
        reading.notes.append(
            "Slots allow only some actions, so each is taken as a single decision among those left to it."
        )
    if reading.numbered:
        options.refuse("arm", "its actions are numbers, with no features")
        arm_ids, shown_arms, pools, row_pools = _numbered_arms(
            offers, chosen if reading.wants_labels else None, usual
        )
        arms = Arms(arm_ids, shown_arms)
    else:
        used, offers.members = compacted(offers.members)
        rule = options.arm()
        arms = Actions(reading, rows, offers, bodies.of(used), layout).arms(rule)
        shown_arms = arms.offered[offers.starts[offers.rows] + chosen]
        pools, row_pools = offers.pools(arms.offered)

    chunk = Chunk(
        contexts=None,
        arms=shown_arms,
        rewards=options.rewards(rows.costs)[:, None],
        propensities=rows.propensities,
        pools=row_pools,
        times=_times(reading, rows),
        positions=rows.positions if paged else None,
        affinities=arms.affinities,
        pages=np.cumsum(rows.positions == 0) - 1 if paged else None,
    )
    chunk = _with_contexts(chunk, reading, rows, bodies, options, layout)
    log = Log([chunk], arms.ids, pools, items=arms.items, column_names=layout.saved(), conditional=paged)
    log = options.with_items(log, reading.notes)
    return replace(
        log, notes=(options.note(), *reading.skip_notes(), *reading.notes), counts=reading.counts()
    )


def _sound_rows(reading: Reading, options: Options) -> Rows:
    """The rows whose labels hold together."""
    if reading.files.format == Format.JSON:
        rows = JsonReader(reading, options.waived).read()
    else:
        rows = (read_text if reading.files.format == Format.TEXT else read_yahoo)(reading)
    rows = _some(reading, reading.sound(rows))
    if not reading.wants_labels:
        remedy = "only some actions are allowed in this slot, and a choice fills all slots from one pool."
        reading.check(rows.allowed >= 0, rows.lines, lambda row: fault("slot", rows.positions[row], remedy))
        return rows._replace(costs=np.zeros(len(rows.lines)), propensities=np.ones(len(rows.lines)))
    costs, chances = rows.costs, rows.propensities
    finite = f"give a finite number within ±{LARGEST_VALUE:g}."
    reading.check(
        ~(np.abs(costs) <= LARGEST_VALUE), rows.lines, lambda row: fault("cost", costs[row], finite)
    )
    share = "give the probability of the action shown, in (0, 1], without rounding."
    faults = ~((chances > 0) & (chances <= 1))
    reading.check(faults, rows.lines, lambda row: fault("probability", chances[row], share))
    if not reading.numbered:
        sizes = reading.runs.run_sizes()[rows.menus]
        slotted = bool((rows.slots >= 0).any())
        column, remedy = "action" if slotted else "_labelIndex", "the event has {} actions, counted from 0."
        reading.check(
            rows.chosen >= sizes,
            rows.lines,
            lambda row: fault(column, rows.chosen[row], remedy.format(sizes[row])),
        )
        lone = (
            "the event has one action, whose probability would be 1. List every action that was on offer, "
            "with blank lines only between events."
        )
        faults = (sizes == 1) & (chances < _SURE)
        reading.check(faults, rows.lines, lambda row: fault("probability", chances[row], lone))
        if slotted:
            check_slots(reading, rows, sizes)
    return _some(reading, reading.sound(rows))


def _some(reading: Reading, rows: Rows) -> Rows:
    if not len(rows.lines):
        reading.without_bad(rows)
        skips = "".join(f" {note}" for note in reading.skip_notes())
        raise InputError(f"{reading.files.source} has no decision with a cost and a probability.{skips}")
    return rows


def _check_features(
    reading: Reading, rows: Rows, bodies: Entries, bad: Ints, problem: Callable[[int], str]
) -> None:
    """`bad` are entries. One is a fault only where a row has it."""
    if not len(bad):
        return
    # Each body's first fault. The last place is for a row with no slot.
    faults = np.full(bodies.count + 1, -1)
    faults[bodies.owners[bad][::-1]] = bad[::-1]
    found = np.where(faults[rows.shared] >= 0, faults[rows.shared], faults[rows.slots])
    lines = np.where(faults[rows.shared] >= 0, rows.firsts, rows.lines)
    if not reading.numbered:
        offers = Offers.of(reading.runs, rows.menus)
        places = offers.first_marked(faults[offers.members] >= 0)
        own = faults[offers.members[offers.starts[offers.rows] + places]]
        lines = np.where(found >= 0, lines, reading.action_lines(rows, places))
        found = np.where((found < 0) & (places >= 0), own, found)
    reading.check(found >= 0, lines, lambda row: problem(found[row]))


def _numbered_arms(
    offers: Offers, chosen: Ints | None, usual: Sequence[ArmId]
) -> tuple[tuple[int, ...], Ints, Pools, Ints]:
    """A line that lists no actions offers all that the log names, or if none is `chosen` the `usual`."""
    if chosen is not None:
        numbers = unlisted = distinct(np.r_[chosen, offers.members])
    elif usual and all(str(arm).isdecimal() and len(str(arm)) < 10 for arm in usual):
        unlisted = np.unique(list(map(int, usual)))
        numbers = np.union1d(unlisted, offers.members)
    else:
        raise InputError(f"The arms are {shown(list(usual))}, but in a cb file actions are numbers, from 1.")
    sizes, members = offers.sizes.copy(), offers.members
    for menu in np.flatnonzero(sizes == 0).tolist():
        sizes[menu], members = len(unlisted), np.insert(members, offers.starts[menu], unlisted)
    members = np.searchsorted(numbers, members)
    pools, rows = Offers(sizes, members, offers.rows).pools(members)
    arms = pools.members[pools.starts[rows]] if chosen is None else np.searchsorted(numbers, chosen)
    return tuple(numbers.tolist()), arms, pools, rows


def _times(reading: Reading, rows: Rows) -> Floats | None:
    lacking = np.isnan(rows.times)
    if lacking.any() and not lacking.all():
        place = reading.place(int(rows.lines[lacking.argmax()]))
        reading.notes.append(f"Some events have no time, as on {place}, so all are taken in file order.")
    return None if lacking.any() else rows.times


def _with_contexts(
    chunk: Chunk, reading: Reading, rows: Rows, bodies: Entries, options: Options, layout: Layout
) -> Chunk:
    paged = chunk.pages is not None
    described = np.diff(bodies.starts)[rows.slots[rows.slots >= 0]].any()
    if described or (rows.positions.any() and not paged):
        entries, owners = with_slot_features(bodies.without(bodies.named([TAG])), rows, paged)
    else:
        used, owners = compacted(rows.shared)
        entries = bodies.of(used)
    left_out = entries.named([TAG])

    taken = []
    if reading.wants_labels and (user := users_of(entries, owners, options, reading)):
        chunk, taken = replace(chunk, users=user[1]), [user[0]]
    if options.given("time"):
        taken.append(name := options.in_context("time", entries))
        frame = frame_of(entries.without(~entries.named([name])), owners, False)
        assert frame is not None
        table = Table.of(
            reading.files.source,
            {name: frame[name]},
            len(owners),
            lambda row: reading.place(rows.firsts[row]),
        )
        chunk = replace(chunk, times=seconds(replace(table, notes=reading.notes), name))
    left_out |= (
        ~entries.named(options.names("features")) if options.given("features") else entries.named(taken)
    )
    if not layout.settled:
        layout.unused = [entries.names[key] for key in np.flatnonzero(left_out & entries.having(NOT_ONE))]
    entries = entries.without(left_out)
    if reading.files.format == Format.YAHOO:
        return replace(chunk, contexts=yahoo_contexts(entries, owners))
    return replace(chunk, contexts=contexts_of(entries, owners, layout, reading.wants_labels, reading.notes))
