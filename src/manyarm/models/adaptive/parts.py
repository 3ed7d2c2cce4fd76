"""All the adaptive model's arrays, as its kernels and its reviews see them."""

from typing import NamedTuple

import numpy as np

from manyarm.models.adaptive.common import Common, bind_common
from manyarm.models.adaptive.filters import Filters, bind_filters
from manyarm.models.adaptive.recent import Recent, bind_recent
from manyarm.models.adaptive.surface import Surface, bind_surface
from manyarm.models.adaptive.units import Units, bind_units
from manyarm.models.base import Learned
from manyarm.models.trail import Trail, bind_trail
from manyarm.numerics.arrays import Floats

# What `agenda` holds. UNUSUAL counts rewards other than the origin, and SURE is that at the last review.
# CALM is the usual squared error then, and NOISE_SINCE sums what rows have said of the noise since.
# DISOWNED is how many of the first rows no longer count. CEILING is the highest reward, if it keeps coming.
ROWS, NEXT_REVIEW, REVIEWED, CLIPPED, UNUSUAL, SURE, CALM, NOISE_SINCE, DISOWNED, CEILING = range(10)
# Rows of `scales`, which has a column for each objective. A reward that is out of REACH of the ORIGIN is
# learned as the LOWEST or HIGHEST that was not. SQUARE is the usual squared error.
ORIGIN, REACH, LOWEST, HIGHEST, NOISE, SURFACE_NOISE, LEAST_NOISE, SQUARE = range(8)
# Until so many rewards have differed from the origin, any of them may prove an outlier.
FEWEST_UNUSUAL = 5


class Parts(NamedTuple):
    objective: int
    drifts: bool
    agenda: Floats
    scales: Floats
    clock: Floats
    order: Floats
    arm_noises: Floats  # arms x objectives
    context_units: Units
    item_units: Units
    recent: Recent
    filters: Filters
    common: Common
    surface: Surface
    trail: Trail
    # Scratch.
    x: Floats
    item: Floats
    worths: Floats  # objectives x item features: what each is worth in this context
    targets: Floats
    errors: Floats
    event: Floats  # its tick and its time


def bind_parts(learned: Learned, objective: int = 0, drifts: bool = True) -> Parts:
    contexts, items = bind_units("context", learned), bind_units("item", learned)
    return Parts(
        int(objective),
        drifts,
        learned["shared_agenda"],
        learned["shared_scales"],
        learned["shared_clock"],
        learned["shared_order"],
        learned["arm_noises"],
        contexts,
        items,
        bind_recent(learned),
        bind_filters(learned),
        bind_common(learned),
        bind_surface(learned),
        bind_trail(learned),
        np.zeros(len(contexts.flags)),
        np.zeros(len(items.flags)),
        np.zeros((learned["shared_scales"].shape[1], len(items.flags))),
        *np.zeros((2, learned["shared_scales"].shape[1])),
        event=np.zeros(8),
    )  # type: ignore[misc]
