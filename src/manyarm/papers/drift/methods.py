"""The policies that are compared, and the settings that tuning tries."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from manyarm.papers.running import Options, tuned

# What a policy is to the paper.
BASELINE, PROPOSED, OTHER = "baseline", "proposed", "other"

# Each option starts at its first value.
_ALPHAS, _WIDTHS = (1.0, 0.5, 2.0, 4.0, 8.0), (0.5, 0.25, 1.0)
_PRECISIONS, _RIDGES = (1.0, 0.2, 5.0), (1.0, 10.0, 100.0)
_DRIFTS = (1e-5, 1e-7, 1e-6, 1e-4, 1e-3)


class Method(NamedTuple):
    name: str  # as in the paper, if it is there
    role: str
    preset: str
    grids: Mapping[str, Sequence[float]]

    def spec(self, settings: Mapping[str, float], reward_sd: float) -> str:
        """The linear models are told the rewards' unit. The logistic ones have none."""
        options = dict(settings)
        if self.preset == "linucb":
            options["alpha"] *= reward_sd
        elif self.preset.startswith(("tv", "kalman", "lints")):
            # With the default a = 3, this is a prior whose mean is the rewards' variance.
            options["b"] = 2.0 * reward_sd**2
        listed = ",".join(f"{name}={float(f'{value:.2g}'):g}" for name, value in options.items())
        return f"{self.preset}:{listed}" if listed else self.preset

    def tuned(
        self, score: Callable[[str], float], reward_sd: float, options: int
    ) -> tuple[str, dict[str, float]]:
        """The best spec, and the score of each one tried, from sweeping the first so many options in turn."""
        scores: dict[str, float] = {}

        def scored(settings: Options) -> float:
            spec = self.spec(settings, reward_sd)
            scores[spec] = score(spec)
            return scores[spec]

        grids = {
            name: it if place < options else it[:1] for place, (name, it) in enumerate(self.grids.items())
        }
        return self.spec(tuned(grids, scored), reward_sd), scores


METHODS = (
    Method(
        "ε-greedy", BASELINE, "linear-epsilon-greedy", {"epsilon": (0.1, 0.03, 0.2, 0.4), "ridge": _RIDGES}
    ),
    Method("GenUCB", BASELINE, "logistic-ucb", {"alpha": _ALPHAS, "q0": _PRECISIONS}),
    Method("TS", BASELINE, "logistic-ts", {"width": _WIDTHS, "q0": _PRECISIONS}),
    Method(
        "TSNR", BASELINE, "logistic-ts-nr", {"width": _WIDTHS, "rate": (1.0, 0.3, 3.0), "q0": _PRECISIONS}
    ),
    Method("Bootstrap", BASELINE, "bootstrap", {"width": _WIDTHS, "q0": _PRECISIONS}),
    Method("TVUCB", PROPOSED, "tvucb", {"drift": _DRIFTS, "alpha": _ALPHAS, "ridge": _RIDGES}),
    Method("TVTP", PROPOSED, "tvtp", {"drift": _DRIFTS, "width": _WIDTHS, "ridge": _RIDGES}),
    Method("LinUCB", OTHER, "linucb", {"alpha": _ALPHAS, "ridge": _RIDGES}),
    Method("Kalman UCB", OTHER, "kalman-ucb", {"alpha": _ALPHAS, "ridge": _RIDGES}),
    Method("Kalman TS", OTHER, "kalman-ts", {"width": _WIDTHS, "ridge": _RIDGES}),
    Method("auto", OTHER, "auto", {}),
)
# Models whose weights are held against the truth. They learn from a log, so their rules play no part.
TRACKERS = (
    Method("no drift", BASELINE, "lints", {}),
    Method("particles", PROPOSED, "tvucb", {"drift": _DRIFTS}),
    Method("Kalman bank", OTHER, "kalman-ucb", {}),
)
