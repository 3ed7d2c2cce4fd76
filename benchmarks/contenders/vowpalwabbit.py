"""Vowpal Wabbit: epsilon-greedy on a linear model learned by plain SGD, which is its fastest mode.

Batches run in the native driver, from a cache file, and write no predictions. Writing the cache, starting
up and loading the model are off the clock.
"""

import random
from functools import cached_property
from typing import ClassVar

import pylibvw
from vowpalwabbit import Workspace

from contenders import Contender

_EPSILON = 0.05
# Plain SGD does not normalise its steps, so the default rate of 0.5 is too large for wide contexts.
_LEARNING = f"--quiet --cb_type mtr --sgd --learning_rate 0.05 --epsilon {_EPSILON}"


class _Native(Contender):
    blas_threads = (1,)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.caches = {}

    def workspace(self, *arguments):
        return Workspace(f"{self.mode()} {_LEARNING}", arg_list=list(map(str, arguments)))

    def cache(self, rows, example):
        key = (rows.contexts.ctypes.data, len(rows), example.__name__)
        if key not in self.caches:
            text, cache = self.scratch / "rows.txt", self.scratch / f"{len(self.caches)}.cache"
            with text.open("w") as file:
                for start in range(0, len(rows), 4096):
                    part = rows[start : start + 4096]
                    logged = zip(part.dicts(), part.arms.tolist(), part.rewards.tolist(), strict=True)
                    file.writelines(
                        example(_features(context), arm, reward) for context, arm, reward in logged
                    )
            Workspace(f"{self.mode()} --quiet --noop", data=str(text), cache_file=str(cache)).finish()
            self.caches[key] = cache
        return self.caches[key]

    def driving(self, cache, *arguments):
        workspace = self.workspace("--cache_file", cache, *arguments)

        def drive():
            workspace.run_parser()
            return workspace

        return drive

    @cached_property
    def trained(self):
        workspace, path = self.fit(self.training)(), self.scratch / "trained.model"
        workspace.save(path)
        workspace.finish()
        return path

    def model_for(self, path):
        return self.workspace("-i", self.trained) if path in ("rounds", "dicts") else self.trained

    def replay(self, model, rows):
        return self.driving(self.cache(rows, self.example), "-i", model, "--explore_eval")


class OneLine(_Native):
    """`--cb_explore K`, with one line for an event."""

    routes: ClassVar = {"dicts": ("example from the dict", "text line")}

    def mode(self):
        return f"--cb_explore {self.shape.arms}"

    def example(self, features, arm, reward):
        return f"{arm + 1}:{-reward}:{1 / self.shape.arms} {features}\n"

    def fit(self, rows):
        return self.driving(self.cache(rows, self.example))

    def choose_many(self, model, rows):
        return self.driving(self.cache(rows, self.example), "-i", model, "--testonly")

    def rounds(self, workspace, rows):
        """From examples that were parsed beforehand, so VW pays nothing for its input."""
        examples = [workspace.example(_features(context)) for context in rows.dicts()]
        return self.playing(workspace, examples, rows, lambda example: example)

    def dicts(self, workspace, rows):
        label_type = workspace.get_label_type().value

        def parsed(context):
            return pylibvw.example(workspace, label_type, _features(context))

        def pushed(context):
            example = pylibvw.example(workspace, label_type)
            features = [f"{key}={value}" for key, value in context.items()] if categories else context
            example.push_feature_dict(workspace, {"u": features})
            workspace.setup_example(example)
            return example

        categories = rows.kind == "one-hot"
        return self.playing(workspace, rows.dicts(), rows, parsed if self.route == "text line" else pushed)

    def playing(self, workspace, contexts, rows, example_of):
        """One example serves both calls, which go straight to the extension, past the Python wrappers."""
        payoffs, label_type = rows.payoff_rows(), workspace.get_label_type().value
        predict, learn, set_label = pylibvw.vw.predict, pylibvw.vw.learn, pylibvw.example.set_label_string
        draw = random.Random(1).random

        def play():
            for context, payoff in zip(contexts, payoffs, strict=True):
                example = example_of(context)
                predict(workspace, example)
                shares = example.get_action_scores()
                arm = _drawn(shares, draw)
                set_label(example, workspace, f"{arm + 1}:{-payoff[arm]}:{shares[arm]:.4g}", label_type)
                example.set_test_only(False)
                learn(workspace, example)

        return play


class LinePerArm(_Native):
    """`--cb_explore_adf -q ua`, the format for which `--explore_eval` is documented."""

    routes: ClassVar = dict.fromkeys(
        ("rounds", "dicts"), ("learning on the pool", "learning on the chosen arm")
    )

    def mode(self):
        return "--cb_explore_adf -q ua"

    @cached_property
    def arm_lines(self):
        return [f"|a {arm}\n" for arm in self.arms]

    def example(self, features, arm, reward):
        before, after = "".join(self.arm_lines[:arm]), "".join(self.arm_lines[arm:])
        return f"shared {features}\n{before}0:{-reward}:{1 / self.shape.arms} {after}\n"

    def logged_arm_only(self, features, arm, reward):
        return f"shared {features}\n0:{-reward}:1 {self.arm_lines[arm]}\n"

    def fit(self, rows):
        """MTR updates only the logged arm, so leaving the others out saves scoring them."""
        return self.driving(self.cache(rows, self.logged_arm_only))

    def rounds(self, workspace, rows):
        """From examples that were parsed beforehand, so VW pays nothing for its input."""
        examples = [workspace.example(f"shared {_features(context)}") for context in rows.dicts()]
        return self.playing(workspace, examples, rows, lambda example: example)

    def dicts(self, workspace, rows):
        label_type = workspace.get_label_type().value

        def parsed(context):
            return pylibvw.example(workspace, label_type, f"shared {_features(context)}")

        return self.playing(workspace, rows.dicts(), rows, parsed)

    def playing(self, workspace, contexts, rows, example_of):
        """The arms' examples are parsed once, and calls go straight to the extension."""
        payoffs, label_type = rows.payoff_rows(), workspace.get_label_type().value
        predict, learn = pylibvw.vw.predict_multi, pylibvw.vw.learn_multi
        lines = [None, *(workspace.example(line.strip()) for line in self.arm_lines)]
        draw, whole_pool = random.Random(1).random, self.route == "learning on the pool"

        def play():
            for context, payoff in zip(contexts, payoffs, strict=True):
                shared = lines[0] = example_of(context)
                predict(workspace, lines)
                shares = shared.get_action_scores()
                arm = _drawn(shares, draw)
                # A label cannot be taken off again, so the chosen arm gets an example of its own.
                plain, label = lines[arm + 1], f"0:{-payoff[arm]}:{shares[arm] if whole_pool else 1:.4g}"
                chosen = lines[arm + 1] = pylibvw.example(workspace, label_type, f"{label} |a {arm}")
                shared.set_test_only(False)
                learn(workspace, lines if whole_pool else [shared, chosen])
                lines[arm + 1] = plain

        return play


class TextLines(Contender):
    """`--cb_explore_adf -q ua` as VW's Python tutorial calls it: `predict` and `learn` on lines of text."""

    blas_threads = (1,)
    fit = None

    def model_for(self, path):
        return Workspace(f"--cb_explore_adf -q ua {_LEARNING}")

    def rounds(self, workspace, rows):
        shared, payoffs = [f"shared {_features(context)}" for context in rows.dicts()], rows.payoff_rows()
        arm_lines, draw = [f"|a {arm}" for arm in self.arms], random.Random(1).random

        def play():
            for context, payoff in zip(shared, payoffs, strict=True):
                lines = [context, *arm_lines]
                shares = workspace.predict(lines)
                arm = _drawn(shares, draw)
                lines[arm + 1] = f"0:{-payoff[arm]}:{shares[arm]:.4g} {lines[arm + 1]}"
                workspace.learn(lines)

        return play


def _drawn(shares, draw):
    return int(draw() * len(shares)) if draw() < _EPSILON else shares.index(max(shares))


def _features(context):
    return "|u " + " ".join([f"{k}={v}" if type(v) is str else f"{k}:{v:.6g}" for k, v in context.items()])
