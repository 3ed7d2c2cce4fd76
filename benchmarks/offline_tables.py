"""A policy trained on skewed logs of labelled tables, beside Vowpal Wabbit tuned for each in hindsight.

Value is accuracy on a held-out quarter of the rows, and regret is 1 minus that. The policy gets raw columns.
VW's results are cached, so a second run measures only the policy. offline_vw.py has VW's search.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

from machine import DATA, HERE, print_table
from manyarm import Bandit
from offline_logs import SEEDS, TABLES, Split, splits_of
from offline_vw import OfflineWabbit
from regret import checked_spec, with_error

RIVALS = ("VW", "Linear VW")


class Match(NamedTuple):
    ours: list[float]
    setting: str
    theirs: list[float]
    tested: int  # rows, over all seeds

    @property
    def ratio(self) -> float:
        """Of regrets. A perfect score counts as one mistake in all, so that the ratio stays finite."""
        ours, theirs = (max(1 - fmean(values), 1 / self.tested) for values in (self.ours, self.theirs))
        return ours / theirs

    @property
    def behind(self) -> bool:
        return round((fmean(self.theirs) - fmean(self.ours)) * self.tested) > 0


def value_of(policy: str, split: Split) -> float:
    bandit = Bandit(policy, seed=split.seed).fit(split.log)
    return split.value_of(bandit.choose_many(split.test_contexts).arms)


def print_summary(rival: str, matches: dict[str, Match]) -> None:
    ratios = {name: match.ratio for name, match in matches.items()}
    behind = [name for name, match in matches.items() if match.behind]
    print(
        f"- Regret over {rival}'s ({len(ratios)} of {len(TABLES)} tables): geometric mean "
        f"{geometric_mean(ratios.values()):.3f}. Behind on: {', '.join(behind) or 'none'}."
    )


def parsed_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--policy",
        default="log-dual-bandit:floor=0",
        type=checked_spec,
        metavar="SPEC",
        help="one that does not explore",
    )
    add("--only", nargs="+", choices=TABLES, default=TABLES, metavar="NAME", help=", ".join(TABLES))
    add("--seeds", type=int, choices=[seed + 1 for seed in SEEDS], default=len(SEEDS), help="for the policy")
    add("--data", type=Path, default=DATA, help="the folder of public data sets")
    add("--cache", type=Path, default=HERE / ".regret-cache", help="the folder of VW's results")
    return parser.parse_args()


def main() -> None:
    options = parsed_options()
    rows, matches = [], {rival: {} for rival in RIVALS}
    for name in dict.fromkeys(options.only):
        splits = splits_of(name, options.data, options.cache)
        played, start = splits[: options.seeds], time.perf_counter()
        ours = [value_of(options.policy, split) for split in played]
        seconds = (time.perf_counter() - start) / len(played)
        tested = sum(len(split.test_classes) for split in played)
        logger = fmean(split.logger_value for split in played)
        row = [name, f"{len(splits[0].log):,}", str(splits[0].arms), f"{logger:.3f}", with_error(ours, ".4f")]
        with OfflineWabbit(splits) as wabbit:
            for rival, (setting, values) in zip(RIVALS, wabbit.bests(), strict=True):
                match = matches[rival][name] = Match(ours, setting, values[: options.seeds], tested)
                row += [with_error(match.theirs, ".4f"), f"{match.ratio:.2f}"]
        rows.append(row)
        print(*row, f"{seconds:.1f} s a seed", sep=" | ", file=sys.stderr)
    print(f"Test accuracy: means over {options.seeds} seed(s), with standard errors.")
    columns = [title for rival in RIVALS for title in (rival, "Regret ratio")]
    print_table(["Table", "Logged rows", "Arms", "Logger", options.policy, *columns], rows)
    for rival in RIVALS:
        print_summary(rival, matches[rival])
    settings = [[name, *(f"`{matches[rival][name].setting}`" for rival in RIVALS)] for name, *_ in rows]
    print_table(["Table", *(f"{rival}'s setting" for rival in RIVALS)], settings)


if __name__ == "__main__":
    main()
