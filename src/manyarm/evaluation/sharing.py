"""What a user should know of the work that a cluster could not share out."""

from collections.abc import Iterable

from manyarm.cluster.tasks import crew
from manyarm.engine.fitting import shares_out
from manyarm.logs.log import Log
from manyarm.logs.partitions import is_partitioned
from manyarm.policies.policy import Policy


def cluster_notes(
    log: Log, policies: Iterable[Policy], *, reordered: bool, replayed: bool = False
) -> list[str]:
    if crew.get() is None:
        return []
    if not is_partitioned(log):
        return [
            "The log was read whole by this process, so the cluster took only whole fits and replays. "
            "Workers share out the rows of Parquet files that have over a million in all, and no lists."
        ]
    notes = []
    if reordered:
        notes.append("The rows had to be put in order, for which they all passed through this process.")
    if names := dict.fromkeys(policy.name for policy in policies if not shares_out(policy)):
        notes.append(
            f"Learning is sequential for {', '.join(names)}: one worker fits each, however many there are."
        )
    if replayed:
        notes.append("Replay is sequential: one worker takes each candidate through the whole log.")
    return notes
