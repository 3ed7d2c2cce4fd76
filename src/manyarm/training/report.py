"""What training tells its user."""

from dataclasses import dataclass
from typing import Any

NOTES_LOGGER = "manyarm.training"


@dataclass(frozen=True)
class Training:
    """With several objectives, it speaks of the first."""

    rows: int
    options: dict[str, Any]  # those that were left unset, as they were chosen
    held_out_by: str | None  # user, time or lot; None if nothing was tuned
    loss: float  # as the paper defines it, plus L2
    iterations: int
    converged: bool
    notes: list[str]  # what to know before trusting the policy
