"""The Gini value of a mean reward vector, and the weights along a trade-off curve."""

from dataclasses import dataclass

from manyarm.balance import gini_index, long_run_optimum
from manyarm.numerics.arrays import Floats
from manyarm.policies import Balance

# Along the curve, each weight is this share of the one before: from equal weights to nearly max-min.
_FALLS = (1.0, 0.75, 0.5, 0.25, 0.1)


@dataclass(frozen=True)
class Yardstick:
    """How a mean reward vector is scored."""

    objectives: tuple[str, ...]
    weights: tuple[float, ...]
    scales: tuple[float, ...]
    centres: tuple[float, ...]  # the rewards that count as 1: the scales, but for a mean that is not above 0
    minimise: tuple[str, ...] = ()

    def index(self, means: Floats) -> float:
        return float(gini_index(self._scaled(means), self.weights))

    def optimum(self, means: Floats) -> Floats:
        best: Floats = (
            long_run_optimum(self._scaled(means), self.weights) - 1.0
        ) * self._units + self.centres
        return best

    def _scaled(self, means: Floats) -> Floats:
        return 1.0 + (means - self.centres) / self._units

    @property
    def _units(self) -> Floats:
        return Balance(minimise=self.minimise).signs(self.objectives) * self.scales


def weights_to_try(count: int) -> dict[str, list[float]]:
    return {
        "equal weights" if fall == 1 else f"each weight {fall:g} of the last": falling(fall, count)
        for fall in _FALLS
    }


def falling(fall: float, count: int) -> list[float]:
    return [rounded(fall**rank) for rank in range(count)]


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
