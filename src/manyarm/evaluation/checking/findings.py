"""What the checks found, as plain data."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from manyarm.result import Result

type Status = Literal["pass", "warn", "fail", "skipped"]


@dataclass(frozen=True)
class Finding:
    """`fail` means that no verdict should rest on the log, and `skipped` that it cannot show the fault."""

    name: str
    status: Status
    message: str  # what is wrong, and how that is known
    remedy: str = ""  # what to do

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".rstrip()


@dataclass(frozen=True)
class Checks(Result):
    findings: list[Finding]  # one for each check, whatever its status
    rows: int
    tested_rows: int  # a long log is tested on a sample
    leaks: list[str]  # the features that `screened` leaves out
    estimated: bool  # whether the propensities are

    @property
    def ok(self) -> bool:
        return all(one.status != "fail" for one in self.findings)

    @property
    def problems(self) -> list[Finding]:
        """Failures, and then warnings."""
        return [one for status in ("fail", "warn") for one in self.findings if one.status == status]

    @property
    def doubt(self) -> str | None:
        """Why no verdict should rest on the log, as a clause."""
        failed = [one.name for one in self.findings if one.status == "fail"]
        return f"the log fails its check of {' and of '.join(failed)}" if failed else None

    def __getitem__(self, name: str) -> Finding:
        return {one.name: one for one in self.findings}[name]

    def __str__(self) -> str:
        return "\n".join(f"{one.status:8}{one.name}: {one}" for one in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}


def percent(share: float) -> str:
    """Never rounded to nothing, nor to all."""
    if 0.99 < share < 1:
        return f"{min(share, 0.999):.1%}"
    return f"{100 * share:.2g}%" if share < 0.095 else f"{share:.0%}"
