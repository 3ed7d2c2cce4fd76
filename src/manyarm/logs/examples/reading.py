"""What each format's reader fills in: the decisions, with numbers that stand for their features and pools."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from manyarm.errors import InputError, shown
from manyarm.logs.examples.recognise import ExampleFiles, Format
from manyarm.logs.limits import text_blocks
from manyarm.logs.scanners.memory import WINDOW
from manyarm.logs.scanners.words import Spans, Words
from manyarm.logs.sources import reading as file_errors
from manyarm.logs.wording import counted, option
from manyarm.numerics.arrays import Array, Floats, Ints

# The keys of `Log.counts`, beside that of bad events.
SKIP_LEARN, UNLABELLED, UNLABELLED_SLOTS, NO_ACTIONS = (
    "skip_learn",
    "unlabelled",
    "unlabelled_slots",
    "no_actions",
)
_CAUSES = {
    SKIP_LEARN: ("event", "marked _skipLearn"),
    UNLABELLED: ("event", "with no label"),
    UNLABELLED_SLOTS: ("slot", "with no label, or below a slot that has none"),
    NO_ACTIONS: ("event", "with no actions"),
}


class Rows(NamedTuple):
    """An entry for each decision, or slot. Lines are counted through all the files."""

    lines: Ints  # of the label
    firsts: Ints  # the event's first line
    lasts: Ints
    action_lines: Ints  # of the event's first action
    shared: Ints  # the body that holds the context
    menus: Ints  # the run of the actions' bodies. Where actions are numbers, of those listed, if any are
    chosen: Ints  # a place in the menu, or the action's number
    costs: Floats
    propensities: Floats
    times: Floats  # NaN if there is none
    positions: Ints
    slots: Ints  # the slot's own body, or -1
    allowed: Ints  # the run of places that the slot may take, or -1 for all

    def only(self, kept: Array) -> Rows:
        return Rows(*[column[kept] for column in cast(Iterable[Array], self)])

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        return parts[0] if len(parts) == 1 else cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def of_lines(
        cls, lines: Ints, shared: Ints, menus: Ints, chosen: Ints, costs: Floats, propensities: Floats
    ) -> Rows:
        """Single decisions, each on a line of its own."""
        times, top, none = np.full(len(lines), np.nan), np.zeros_like(lines), np.full_like(lines, -1)
        return cls(
            lines, lines, lines, lines, shared, menus, chosen, costs, propensities, times, top, none, none
        )


@dataclass
class Reading:
    """One pass over some files. A body is the text of the features of a context, an action or a slot."""

    files: ExampleFiles
    encoding: str = "utf-8-sig"
    skips_bad_rows: bool = False
    wants_labels: bool = True  # if not, each event is a row, and has its first action as the one chosen
    numbered: bool | None = None  # whether actions are bare numbers, once that is known
    size: int = field(init=False)  # of the files, in bytes
    bodies: Words = field(init=False)
    runs: Words = field(default_factory=Words)
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by cause
    event_lines: Ints | None = None  # where each event begins, if they have several lines
    lines: int = 0  # before the block in hand. Its reader moves this on
    _offsets: list[int] = field(default_factory=list)
    _bad_lines: list[Ints] = field(default_factory=list)
    _scratch: dict[str, Array] = field(default_factory=dict)
    _first_fault: str = ""

    def __post_init__(self) -> None:
        self.size = sum(path.stat().st_size for path in self.files.paths if path.exists())
        self.bodies = Words(self.size)

    def scratch(self, name: str, size: int, dtype: type = np.int64) -> Array:
        """Room that is kept from block to block, since fresh memory is slow to touch."""
        if name not in self._scratch or len(self._scratch[name]) < size:
            self._scratch[name] = np.empty(size + size // 8, dtype)
        return self._scratch[name][:size]

    def room(self, name: str, size: int) -> Array:
        return self.scratch(name, size + WINDOW, np.uint8)[:size]

    def spans(self, name: str, size: int) -> Spans:
        return Spans(self.scratch(f"{name} starts", size), self.scratch(f"{name} stops", size))

    def as_bytes(self, block: bytes) -> Array:
        """Writable, as kernels are compiled for that alone, and with room to read past its end."""
        data = self.room("block", len(block))
        data.data[:] = block
        return data

    def blocks(self) -> Iterator[bytes]:
        for path in self.files.paths:
            # The gap ends the last file's last event.
            self.lines += 1
            self._offsets.append(self.lines)
            with file_errors(path):
                yield from text_blocks(path, self.encoding)

    def place(self, line: int) -> str:
        return "{}, line {}".format(*self._in_file(line))

    def action_lines(self, rows: Rows, places: Ints) -> Ints:
        """Where each row's action at that place stands. Only text gives each a line."""
        return rows.action_lines + places * (self.files.format == Format.TEXT)

    def text_at(self, line: int) -> str:
        path, number = self._in_file(line)
        for block in text_blocks(path, self.encoding):
            if number <= block.count(b"\n") + (not block.endswith(b"\n")):
                return block.split(b"\n", number)[number - 1].decode().strip()
            number -= block.count(b"\n")
        return ""

    def _in_file(self, line: int) -> tuple[Path, int]:
        file = bisect.bisect_left(self._offsets, line) - 1
        return self.files.paths[file], line - self._offsets[file]

    def check(self, faults: Array, lines: Ints, problem: Callable[[int], str]) -> None:
        """Refuse the first fault, or mark all if bad rows are skipped. `problem` takes an index of both."""
        if faults.any():
            first = int(faults.argmax())
            self.reject(lines[faults], lambda: problem(first))

    def reject(self, lines: Ints, problem: Callable[[], str]) -> None:
        self._first_fault = self._first_fault or f"{self.place(int(lines[0]))}, {problem()}"
        if not self.skips_bad_rows:
            hint = f" {option('skip_bad_rows')} would leave out such events." * self.wants_labels
            raise InputError(self._first_fault + hint)
        self._bad_lines.append(lines)

    def clean(self, firsts: Ints, lasts: Ints) -> Array:
        """For each range of lines, whether none has been found bad."""
        if not self._bad_lines:
            return np.ones(len(firsts), bool)
        bad = np.sort(np.concatenate(self._bad_lines))
        return np.asarray(np.searchsorted(bad, firsts) == np.searchsorted(bad, lasts, "right"))

    def sound(self, rows: Rows) -> Rows:
        """The rows of events with no bad line."""
        return rows.only(self.clean(rows.firsts, rows.lasts)) if self._bad_lines else rows

    def without_bad(self, rows: Rows) -> Rows:
        """`sound`, once all checks are made."""
        if not self._bad_lines:
            return rows
        kept, bad = self.sound(rows), np.concatenate(self._bad_lines)
        count = len(
            distinct(bad if self.event_lines is None else self.event_lines.searchsorted(bad, "right"))
        )
        # So many faults mean a wrong form, which skipping would hide.
        if count > np.count_nonzero(kept.positions == 0):
            raise InputError(f"{self._first_fault} Most events are bad, so none was skipped.")
        self.skipped["skipped"] = count
        self.notes.append(f"Skipped {counted(count, 'bad event')}, such as this: {self._first_fault}")
        return kept

    def skip(self, cause: str, marks: Array) -> None:
        self.skipped[cause] += int(np.count_nonzero(marks))

    def counts(self) -> dict[str, int]:
        return dict(+self.skipped)

    def skip_notes(self) -> list[str]:
        counts = self.counts()
        return [
            f"Skipped {counted(counts[key], noun)} {why}."
            for key, (noun, why) in _CAUSES.items()
            if key in counts
        ]


def fault(column: str, value: object, remedy: str) -> str:
    return f"column {shown(column)} is {'missing' if value is None else shown(value)}: {remedy}"


def compacted(numbers: Array) -> tuple[Ints, Ints]:
    """What `np.unique` gives with its inverse, for small numbers and without a sort."""
    present = np.zeros(int(numbers.max(initial=0)) + 1, bool)
    present[numbers] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[numbers]


def distinct(numbers: Array) -> Array:
    """What `np.unique` gives, by a sort, which is several times as fast as its hashing."""
    ordered = np.sort(numbers)
    return ordered[run_starts(ordered)]


def run_starts(values: Array) -> Array:
    """Which values differ from the one before."""
    marks = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=marks[1:])
    return marks
