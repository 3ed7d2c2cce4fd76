"""The situations in which a policy must not experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from manyarm.errors import InputError, flag, shown, within
from manyarm.situations import Situations

OPTIONS = ("ontologies", "critical", "threshold", "least", "grow")
THRESHOLD = 0.8


@dataclass(frozen=True)
class Guard:
    """A policy keeps `least` + (1 - `least`) · max(0, 1 - s / `threshold`) of its exploration.

    s is the situation's similarity to the nearest `critical` one. With `grow`, a situation that reaches the
    threshold becomes critical itself when it is learned from.
    """

    situations: Situations
    critical: tuple[tuple[int, ...], ...]
    threshold: float
    least: float
    grow: bool

    @classmethod
    def of(
        cls,
        ontologies: Any = None,
        critical: Sequence[Mapping[str, Any]] | str = (),
        threshold: float = THRESHOLD,
        least: float = 0.0,
        grow: bool = False,
    ) -> Self:
        situations = as_situations(ontologies)
        listed = _parsed(critical) if isinstance(critical, str) else critical
        listed = [listed] if isinstance(listed, Mapping) else listed
        if not isinstance(listed, Sequence):
            raise InputError(f"critical is {shown(critical)}: give a list such as [{{'place': 'office'}}].")
        return cls(
            situations,
            tuple(dict.fromkeys(tuple(situations.declared(situation)) for situation in listed)),
            within("threshold", threshold, 0.0, 1.0, above=True),
            within("least", least, 0.0, 1.0),
            flag("grow", grow),
        )

    @property
    def options(self) -> dict[str, Any]:
        """What `of` takes to make this guard again."""
        critical = list(map(self.situations.named, self.critical))
        return dict(
            zip(OPTIONS, (self.situations, critical, self.threshold, self.least, self.grow), strict=True)
        )


def as_situations(ontologies: Any) -> Situations:
    if ontologies is None:
        raise InputError(
            "ontologies is missing: map each key of the context to its tree of concepts, such as "
            "{'place': {'office': 'work', 'work': 'anywhere'}}, or name a file that does."
        )
    return ontologies if isinstance(ontologies, Situations) else Situations(ontologies)


def _parsed(text: str) -> list[dict[str, str]]:
    situations = [[entry.partition(":") for entry in it.split("+")] for it in text.split("|") if it.strip()]
    if not all(colon for situation in situations for _, colon, _ in situation):
        raise InputError(f"critical is {shown(text)}: write it as place:office+time:morning|place:car.")
    return [{key.strip(): concept.strip() for key, _, concept in situation} for situation in situations]
