"""All that a rule may ask of a model."""

import enum
import math

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.events import Event
from manyarm.numerics.jit import method

# Values of `tails_of` other than these are a Student t's degrees of freedom.
NORMAL = math.inf
BETA = 0.0
# The most joint draws that a rule has room for.
MOST_DRAWS = 64


class Spread(enum.Enum):
    """Which arms' standard deviations a rule asks for."""

    NONE = enum.auto()
    LEADERS = enum.auto()
    ALL = enum.auto()


class Beliefs:
    """What a model believes about each arm's expected reward. `prepare_for` comes first for each event.

    Rewards are vectors. `mean_of` and `sd_of` speak of the objective that the state was bound to.
    """

    __slots__ = ()

    @method
    def prepare_for(self, event: Event) -> None:
        """Do the work that all of this event's arms share."""

    @method
    def mean_of(self, event: Event, place: int) -> float:
        raise NotImplementedError

    @method
    def means_of(self, event: Event, place: int, out: Floats) -> None:
        """The mean of each objective. A model that only ever has one need not say more."""
        out[0] = self.mean_of(event, place)

    @method
    def meet_page(self, event: Event, entries: Ints) -> bool:
        """Take note of the roster's entries that a list already has. Returns whether that moves any mean."""
        return False

    @method
    def look_over(self, event: Event, alpha: float) -> int:
        """Fill the `outlook` with scaled means plus `alpha` deviations. Returns its number of rows."""
        raise NotImplementedError

    @method
    def sd_of(self, event: Event, place: int, needed: float) -> float:
        """The standard deviation. A model that can prove it is under `needed` may answer 0, to save time."""
        raise NotImplementedError

    @method
    def ranking_of(self, event: Event, place: int) -> tuple[float, float]:
        """The mean and deviation of a score, such as a logit, that orders arms as their rewards do."""
        return self.mean_of(event, place), self.sd_of(event, place, 0.0)

    @method
    def leaders_of(self, event: Event, places: Ints) -> bool:
        """Fill `places` with those of the highest means, if the model can tell without scoring the pool."""
        return False

    @method
    def ceiling_of(self, event: Event, place: int) -> float:
        """The most that this score could turn out to be."""
        return math.inf

    @method
    def tails_of(self, event: Event, place: int) -> float:
        """The family of that score's posterior: NORMAL, BETA or degrees of freedom."""
        return NORMAL

    @method
    def joint_draws(self) -> int:
        """How many joint posterior draws the model keeps, or 0 if its arms are independent."""
        return 0

    @method
    def deviations_of(self, event: Event, place: int, first: int, out: Floats) -> float:
        """Return the mean, and write this arm's deviation from it in the joint draws from `first` on."""
        return 0.0

    @method
    def worth_of(self, rewards: Floats) -> float:
        """The one number that a rule takes a reward for."""
        return rewards[0]  # type: ignore[no-any-return]

    @method
    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        """Learn from one outcome. It needs no `prepare_for`."""
        raise NotImplementedError

    @method
    def wants_review(self) -> bool:
        """Whether the model's `review` must run before anything else is learned or chosen."""
        return False
