"""The paper's eight objectives, and the one that manyarm tunes for itself."""

from collections.abc import Mapping
from typing import NamedTuple

# No L2, no clipping, no non-linear features and no exploration.
_AS_IN_THE_PAPER = "l2=0,clip=1e12,landmarks=0,floor=0"


class Method(NamedTuple):
    name: str
    preset: str
    option: str | None = None  # what the paper tunes
    ends: Mapping[float, Method] = {}  # the simpler methods that it is, at these values

    def at(self, value: float | None) -> Method:
        return self if value is None else self.ends.get(value, self)

    def spec(self, value: float | None = None) -> str:
        """Equal losses have equal specs, so that they are fitted once."""
        method = self.at(value)
        setting = f"{method.option}={value}," if method.option else ""
        return f"{method.preset}:{setting}{_AS_IN_THE_PAPER}"


_MLE, _CB, _LOG_CB = Method("MLE", "mle"), Method("CB", "cb"), Method("Log-CB", "log-cb")
METHODS = (
    _MLE,
    Method("IPS-MLE", "ips-mle"),
    _CB,
    _LOG_CB,
    Method("POEM", "poem", "lam", {0: _CB}),
    Method("Log-POEM", "log-poem", "lam", {0: _LOG_CB}),
    Method("DB", "dual-bandit", "alpha", {0: _CB, 1: _MLE}),
    Method("Log-DB", "log-dual-bandit", "alpha", {0: _LOG_CB, 1: _MLE}),
)
NAMES = tuple(method.name for method in METHODS)
DUAL = ("DB", "Log-DB")
RIVALS = tuple(name for name in NAMES if name not in DUAL)
LOG_FORMS = {"CB": "Log-CB", "POEM": "Log-POEM", "DB": "Log-DB"}

OURS, OUR_SPEC = "self-tuned", "log-dual-bandit:floor=0"
LOGGER, SKYLINE = "logger", "skyline"
