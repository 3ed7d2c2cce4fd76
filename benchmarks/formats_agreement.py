"""Whether `read_log` finds what Vowpal Wabbit's parser does. Run `python benchmarks/formats_agreement.py`.

For each decision it compares the action, the cost, the probability and the sum of the context's values, and
where actions have features, their number and the sum of the values of the one shown.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import manyarm as ma
from formats import files
from machine import DATA, print_table
from peers import python_of

PARSER = r"""
import json, re, sys, vowpalwabbit
path, learner = sys.argv[1:]
workspace, text, rows = vowpalwabbit.Workspace(f"{learner} --quiet --noconstant"), open(path).read(), []
total = lambda example: sum(value for _, value in example.iter_features())
for event in re.split(r"\n" if "json" in learner or "adf" not in learner else r"\n\s*\n", text):
    examples = workspace.parse(event.strip()) if event.strip() else []
    if not isinstance(examples, list):
        shown = [it for it in examples.get_label().costs if it.probability > 0]
        rows += [[it.action, it.cost, it.probability, total(examples)] for it in shown]
        continue
    labels = [example.get_label() for example in examples]
    if "ccb" in learner:
        kinds = [int(label.type) for label in labels]
        outcomes = [label.outcome for label in labels if label.outcome]
        shown = [(it.action_probs[0].action, it.cost, it.action_probs[0].score) for it in outcomes]
    else:
        kinds = [int(not (label.costs and label.costs[0].probability == -1)) for label in labels]
        own = [label for label, kind in zip(labels, kinds) if kind]
        shown = [(at, it.cost, it.probability) for at, label in enumerate(own) for it in label.costs]
    context, actions = ([total(it) for it, kind in zip(examples, kinds) if kind == k] for k in (0, 1))
    rows += [[*label, sum(context), len(actions), actions[label[0]]] for label in shown]
print(json.dumps(rows))
"""
NUMBERED = ("cb_eval", "cb_explore_cover.dat", "cb_multi_cost.dat")


def total(values) -> float:
    return sum(1.0 if isinstance(value, str) else value or 0.0 for value in values)


def ours(path: Path, listed: bool) -> np.ndarray:
    log = ma.read_log(path, arm="_place" if listed else None, ignore=waived(path))
    contexts, (chunk,) = log.contexts, log.chunks
    if contexts is None:
        sums = np.zeros(len(log))
    else:
        rows = contexts.iter_rows() if hasattr(contexts, "iter_rows") else contexts.toarray()
        sums = list(map(total, rows))
    # A user's id is no feature here, and there it is one of value 1.
    sums = np.add(sums, log.users is not None)
    columns = [log.arms, -log.rewards, log.propensities, sums]
    if listed:
        fixed = np.array([total(item.values()) for item in log.items or [{}] * len(log.arm_ids)])
        changing = sum(table[np.arange(len(log)), chunk.arms] for table in chunk.affinities.values())
        columns += [log.pool_sizes, fixed[chunk.arms] + changing]
    return np.column_stack(columns)


def waived(path: Path) -> list[str]:
    return [name for name in ("pdrop", "_original_label_cost") if name in path.read_text()]


def compared(name: str, path: Path, learner: str) -> list[str]:
    command = [python_of("vowpalwabbit"), "-c", PARSER, path, learner]
    theirs = np.array(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    own = ours(path, "adf" in learner)
    # It keeps single precision.
    same = own.shape == theirs.shape and np.allclose(own, theirs, rtol=1e-5, atol=1e-5)
    return [name, f"{len(own):,}", f"{len(theirs):,}", "yes" if same else "no"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = [compared(name, path, ways[-1]) for name, _, path, ways in files(Path(folder), [300], "")]
    for path in sorted((DATA / "vw").iterdir()):
        # A pdrop of 1 is invalid.
        if path.name not in ("LICENSE.txt", "cb_simple_pdrop1.json"):
            text, learner = path.read_text(), "--cb_adf"
            if text.startswith("{"):
                learner += " --dsjson" if '"c":' in text else " --json"
            table.append(
                compared(path.name, path, "--cb 4 --cb_force_legacy" if path.name in NUMBERED else learner)
            )
    print_table(["File", "Decisions", "Vowpal Wabbit's", "Same"], table)
    sys.exit(any(row[-1] == "no" for row in table))


if __name__ == "__main__":
    main()
