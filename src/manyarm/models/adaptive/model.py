"""The adaptive model's one option, and its arrays."""

from dataclasses import dataclass, replace

import numpy as np

from manyarm.errors import flag
from manyarm.models.adaptive.common import start_common
from manyarm.models.adaptive.filters import DENSE, FIRST_PRIOR, start_filters
from manyarm.models.adaptive.order import new_order
from manyarm.models.adaptive.parts import CEILING, ROWS, SQUARE, bind_parts
from manyarm.models.adaptive.recent import HOME, start_recent
from manyarm.models.adaptive.review import review
from manyarm.models.adaptive.state import AdaptiveState, bind_state
from manyarm.models.adaptive.steps import write_weights
from manyarm.models.adaptive.surface import LANDMARKS, SIZE, start_surface
from manyarm.models.adaptive.units import normalise, start_units
from manyarm.models.base import Layout, Learned, Posterior, zeros
from manyarm.models.clock import new_clock, ticks_at
from manyarm.models.stepwise import StepwiseModel
from manyarm.models.trail import SNAPSHOTS, start_trail
from manyarm.numerics.arrays import Floats


@dataclass(frozen=True)
class Adaptive(StepwiseModel):
    """Weighs by evidence how large effects are, how they drift, and whether they are linear.

    Without `drift`, it takes it that tastes never move.
    """

    drift: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "drift", flag("drift", self.drift))

    @property
    def reads_items(self) -> bool:
        return True

    @property
    def draws_by_id(self) -> bool:
        return False

    @property
    def textbook(self) -> bool:
        return False

    @property
    def sets_own_units(self) -> bool:
        return True

    @property
    def learns_in_order(self) -> bool:
        return False

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        width, item_width = max(layout.width, 1), max(layout.item_width, 1)
        prior = float(earlier["shared_usual_prior"][0]) if earlier else FIRST_PRIOR
        return {
            "shared_agenda": zeros(CEILING + 1),
            "shared_scales": zeros(SQUARE + 1, layout.objectives),
            "shared_clock": new_clock(),
            "shared_order": new_order(),
            "arm_noises": zeros(layout.homes, layout.objectives),
            "shared_usual_prior": np.array([prior]),
            **start_units("context", width, layout.numbers),
            **start_units("item", item_width, layout.item_numbers),
            **start_trail(replace(layout, width=width)),
            **start_recent(width, item_width, layout.objectives, earlier),
            **start_filters(layout.homes, layout.objectives, width, prior),
            **start_common(layout, earlier),
            **start_surface(layout.homes, layout.objectives, min(width, DENSE), earlier),
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> AdaptiveState:
        return bind_state(learned, objective, self.drift)

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        parts = bind_parts(learned)
        normalise(parts.item_units, item, parts.item)
        means, variances = np.zeros((2, len(parts.x)))
        write_weights(parts, home, objective, float(ticks_at(parts.clock, time)), means, variances)
        return Posterior(means, variances)

    def refresh(self, learned: Learned) -> None:
        """There are no caches to rebuild, but kernels do not check the indices that a file gave."""
        parts = bind_parts(learned)
        limits = (
            (parts.agenda[ROWS], np.inf),
            (parts.recent.facts[: int(parts.agenda[ROWS]), HOME], len(parts.filters.marks) - 1),
            (parts.surface.slots, len(parts.surface.counts)),
            (parts.surface.counts[:, SIZE], LANDMARKS),
            (parts.trail.marks[:, 0], SNAPSHOTS),
        )
        if not all(np.all((indices >= 0) & (indices <= most)) for indices, most in limits):
            raise ValueError("it has an index that is out of range")

    def review(self, learned: Learned) -> None:
        review(learned)
