"""What `reproduce` needs of a paper."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from manyarm.logs.log import Log
from manyarm.report.reproduction import Account

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Paper[Plan, Findings]:
    """A plan says how large the experiment is, and findings are what it measured. The int is a seed."""

    full: Plan
    quick: Plan
    in_world: Callable[[Plan, int], Findings]
    on_log: Callable[[Plan, Log, int], Findings] | str  # or why a log will not do
    tell: Callable[[Findings], Account]
    figures: Mapping[str, Callable[[Findings], Figure | None]]  # None if there is nothing to draw
