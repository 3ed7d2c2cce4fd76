"""The case base's options and its arrays."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyarm.errors import InputError, shown, whole, within
from manyarm.models.base import Layout, Learned, is_cache, zeros
from manyarm.models.cases import state as st
from manyarm.models.cases.index import bind_index, empty_nodes, file_cases
from manyarm.models.cases.shortlist import bind_shortlist, draw_up, start_shortlist
from manyarm.models.cases.state import CasesState
from manyarm.models.clock import new_clock, present_tick, ticks_at
from manyarm.models.stepwise import StepwiseModel
from manyarm.numerics.arrays import Floats, floats, joined_ranges, padded
from manyarm.situations import Situations

_FIRST_CASES, _FIRST_PAIRS, _MOST_NEIGHBOURS = 16, 256, 1000
# A pair that has faded to this many rows is dropped.
_FORGOTTEN = 0.01


@dataclass(frozen=True)
class Cases(StepwiseModel):
    """Each arm's mean reward in the most similar past situation, pooled with up to `neighbours` in all.

    Rows count half as much after `half_life` ticks. A mean starts as that of a usual arm, and is held there
    as by about `prior` clicks. With several objectives, `signals` weighs them into one preference.
    """

    ontologies: Situations
    neighbours: int = 8
    half_life: float | None = 1e6
    prior: float = 0.5
    signals: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.ontologies, Situations):
            object.__setattr__(self, "ontologies", Situations(self.ontologies))
        within("neighbours", whole("neighbours", self.neighbours, 1), 1, _MOST_NEIGHBOURS)
        within("prior", self.prior, 0.0)
        if self.half_life is not None:
            within("half_life", self.half_life, 1.0)
        if self.signals is not None:
            signals = floats("signals", self.signals, 1)
            if not len(signals) or signals[0] <= 0.0:
                raise InputError(f"signals is {shown(self.signals)}: the first objective's must be above 0.")
            object.__setattr__(self, "signals", tuple(signals.tolist()))

    @property
    def situations(self) -> Situations:
        return self.ontologies

    @property
    def learns_in_order(self) -> bool:
        return False

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        if self.signals is not None and len(self.signals) != layout.objectives:
            raise InputError(f"signals is {self.signals}: give a weight for each of the policy's objectives.")
        cases = len(earlier["shared_cases"]) if earlier else _FIRST_CASES
        pairs = len(earlier["shared_pairs"]) if earlier else _FIRST_PAIRS
        return {
            "shared_cases": np.zeros((cases, len(self.ontologies.names)), np.int64),
            "shared_segments": np.zeros((cases, 3), np.int64),
            "shared_pairs": zeros(pairs, st.TOTALS + layout.objectives),
            "arms": zeros(layout.homes, st.TOTALS + layout.objectives),
            "standings": zeros(layout.homes, layout.objectives),
            "shared_levels": zeros(st.PULL + 1, layout.objectives),
            "shared_counts": np.array([0, 0, st.FIRST_ROOM, 0, 0]),
            "shared_clock": new_clock(),
            "shared_origin": zeros(1),
            "shared_nodes_cache": empty_nodes(cases, len(self.ontologies.names)),
            **start_shortlist(layout.homes),
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> CasesState:
        arrays: Any = [array for name, array in learned.items() if not is_cache(name)]
        (homes, objectives), width = learned["standings"].shape, len(self.ontologies.names)
        options: tuple[Any, ...] = (self._signals(objectives), 1.0 / (self.half_life or math.inf))
        return CasesState(  # type: ignore[misc]
            bind_index(self.ontologies.tree, learned["shared_nodes_cache"]),
            bind_shortlist(learned),
            *arrays,
            *options,
            prior=float(self.prior),
            objective=objective,
            concepts=np.zeros(width, np.int64),
            nearest=np.zeros(self.neighbours, np.int64),
            similarities=np.zeros(self.neighbours),
            fade=np.ones(1),
            sums=np.zeros((homes, 4)),
            lifts=np.zeros(homes),
            touched=np.zeros(homes + 1, np.int64),
            found=np.zeros(2, np.int64),
            all_lifts=np.zeros((homes, objectives)),
            means=np.zeros(homes),
            places=np.zeros(homes, np.int64),
        )

    def review(self, learned: Learned) -> None:
        """Drop pairs that have faded or lost their arm, and cases that have none left. Then make room."""
        state = self.bind(learned, 0)
        segments = state.segments[: state.counts[st.CASES]]
        owners = np.repeat(np.arange(len(segments)), segments[:, st.LENGTH])
        pairs = state.pairs[joined_ranges(segments[:, st.START], segments[:, st.LENGTH])]
        kept = _alive(state, pairs) & (
            pairs[:, st.SHOWN] * st.fading(state, present_tick(state.clock)) > _FORGOTTEN
        )
        cases, lengths = np.unique(owners[kept], return_counts=True)
        rooms = lengths + lengths // 4 + 1
        starts, end, longest = np.cumsum(rooms) - rooms, rooms.sum(), rooms.max(initial=st.FIRST_ROOM)
        size = max(2 * len(cases), _FIRST_CASES)
        learned["shared_cases"] = padded(state.cases[cases], size, state.cases.shape[1])
        learned["shared_segments"] = padded(np.column_stack([starts, lengths, rooms]), size, 3)
        learned["shared_pairs"] = zeros(max(2 * end + 4 * longest, _FIRST_PAIRS), pairs.shape[1])
        learned["shared_pairs"][joined_ranges(starts, lengths)] = pairs[kept]
        state.counts[[st.CASES, st.END, st.LONGEST]] = len(cases), end, longest
        learned["shared_nodes_cache"] = empty_nodes(size, state.cases.shape[1])
        self.refresh(learned)

    def refresh(self, learned: Learned) -> None:
        """Kernels do not check the indices that a file gave, so that is done here."""
        state, tree = self.bind(learned, 0), self.ontologies.tree
        cases, (starts, lengths, rooms) = state.cases[: state.counts[st.CASES]], state.segments.T
        limits = (
            (state.counts[st.CASES], len(state.cases) - 1),
            (cases - tree.roots, tree.ends[tree.roots] - tree.roots - 1),
            (starts, state.counts[st.END] - rooms),
            (lengths, rooms),
            (rooms, state.counts[st.LONGEST]),
            (state.counts[st.END], len(state.pairs) - 2 * max(state.counts[st.LONGEST], st.FIRST_ROOM)),
            (state.pairs[:, st.HOME], len(state.arms) - 1),
        )
        sound = all(np.all((indices >= 0) & (indices <= most)) for indices, most in limits)
        if not (sound and file_cases(state.finder, cases)):
            raise ValueError("it has an index that is out of range")
        draw_up(state.shortlist, state.standings[:, 0])

    def preferences(self, learned: Learned, x: Floats, time: float) -> dict[int, Floats]:
        """For each home in the nearest case: its faded number of rows, then each objective's mean."""
        state = self.bind(learned, 0)
        if not state.counts[st.CASES]:
            return {}
        st.retrieve(state, x, time)
        start, length, _ = state.segments[state.nearest[0]]
        pairs = state.pairs[start : start + length]
        pairs = pairs[_alive(state, pairs) & (pairs[:, st.SHOWN] > 0.0)]
        means = pairs[:, st.TOTALS :] / pairs[:, [st.SHOWN]]
        means[:, 0] = (means[:, 0] - means[:, 1:] @ state.signals[1:]) / state.signals[0]
        rows = pairs[:, st.SHOWN] * st.fading(state, ticks_at(state.clock, time))
        return dict(zip(pairs[:, st.HOME].astype(int).tolist(), np.column_stack([rows, means]), strict=True))

    def _signals(self, objectives: int) -> Floats:
        return np.eye(objectives)[0] if self.signals is None else np.array(self.signals)


def _alive(state: CasesState, pairs: Floats) -> Any:
    return pairs[:, st.SERIAL] == state.arms[pairs[:, st.HOME].astype(np.int64), st.SERIAL]
