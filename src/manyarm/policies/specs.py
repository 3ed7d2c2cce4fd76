"""The register of presets, and every way to name a policy."""

import copy
import difflib
import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from manyarm.errors import InputError, shown, unknown_name
from manyarm.policies import guard as guards
from manyarm.policies.custom import AsGiven, CustomModel, CustomPolicy
from manyarm.policies.files import is_file_name, policy_in
from manyarm.policies.guard import Guard
from manyarm.policies.policy import Policy
from manyarm.policies.wording import NUMBER_LISTS, as_keywords, parsed

type PolicyLike = str | os.PathLike[str] | Mapping[str, Any] | Policy | CustomPolicy | Callable[[], Any]
SHARED_OPTIONS = ("floor", "objectives", "visibility", *guards.OPTIONS)
# Given as objects, these have no text. The policy itself keeps them.
_LENDERS = ("model", "start")
_OBJECTS = ("ontologies", "critical", *_LENDERS)


class Preset(NamedTuple):
    make: Callable[..., Policy]
    # What `compare` tries for an option left unset. Values of alpha are in deviations of the reward.
    grids: Mapping[str, Sequence[float]]
    defaults: Mapping[str, Any]  # of its own options. None is for one that has no fixed default


PRESETS: dict[str, Preset] = {}


def preset[**P](*also: str, **grids: Sequence[float]) -> Callable[[Callable[P, Policy]], Callable[P, Policy]]:
    """`also` names further options that the function takes through `shared`."""

    def register(function: Callable[P, Policy]) -> Callable[P, Policy]:
        name = function.__name__.replace("_", "-")
        own = {
            option: None if it.default is it.empty else it.default
            for option, it in inspect.signature(function).parameters.items()
            if option != "shared"
        }

        @functools.wraps(function)
        def make(*values: P.args, **named: P.kwargs) -> Policy:
            for option in named.keys() - {*own, *also, *SHARED_OPTIONS}:
                raise unknown_name(f"{name} option", option, [*own, *also, *SHARED_OPTIONS])
            options = dict(zip(own, values, strict=False)) | named
            guarding: dict[str, Any] = {
                key: named.pop(key) for key in guards.OPTIONS if key in named and key not in own
            }
            if guarding and "ontologies" in own:
                raise InputError(f"{name} has a guard of its own: set min_epsilon in place of least.")
            policy = replace(function(*values, **named), preset=name, options=_printable(options))
            return replace(policy, guard=Guard.of(**guarding)) if guarding else policy

        PRESETS[name] = Preset(make, grids, own | dict.fromkeys(also))
        return make

    return register


def _printable(options: dict[str, Any]) -> dict[str, Any]:
    options = options | {name: _as_text(options[name]) for name in _LENDERS if name in options}
    return {
        name: _plain(value)
        for name, value in options.items()
        if value is not None or name not in NUMBER_LISTS
        if name not in _OBJECTS or isinstance(value, str | os.PathLike)
    }


def _as_text(model: Any) -> Any:
    """A policy that lends its model, as its spec if that makes it again."""
    if isinstance(model, str) and not is_file_name(model):
        return model
    with suppress(InputError):
        if as_policy((policy := as_policy(model)).spec) == policy:
            return policy.spec
    return model


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def with_options(policy: Policy, **options: Any) -> Policy:
    if policy.preset in PRESETS:
        situated = {"ontologies": policy.situations, "critical": ()} if policy.guard else {}
        make = PRESETS[policy.preset].make
        made = make(**{**policy.options, **situated, **options})
        lent = "model" in inspect.signature(make).parameters and "model" not in policy.options
        if lent and options.keys().isdisjoint(_LENDERS):
            floor = options.get("floor", policy.floor)
            made = replace(made, model=policy.model, rule=policy.rule, floor=floor)
        return replace(made, guard=policy.guard, options={**policy.options, **options})
    return replace(policy, **options, options={**policy.options, **options})


def for_objectives(policy: Policy, names: Sequence[str]) -> Policy:
    """A policy that names none balances all of a log's or a world's objectives, or else pursues the first."""
    if policy.objectives is not None or (len(names) == 1 and policy.balance is None):
        return policy
    return with_options(policy, objectives=list(names if policy.balance else names[:1]))


def as_policy(policy: PolicyLike) -> Policy:
    """A `Policy` from text such as `linucb:alpha=0.5`, a mapping of its name and options, a TOML file of
    that, a preset, or a user's own class or object."""
    if isinstance(policy, os.PathLike) or (isinstance(policy, str) and is_file_name(policy)):
        content = policy_in(policy)
        try:
            return as_policy(content)
        except InputError as error:
            raise InputError(f"{policy}: {error}") from None
    if isinstance(policy, str):
        policy = parsed(policy)
    if isinstance(policy, Mapping):
        options = as_keywords(policy)
        if not isinstance(name := options.pop("name", None), str):
            raise InputError(f"policy is {shown(policy)}: give it a name, such as 'linucb'.")
        return PRESETS[preset_name(name)].make(**options)
    if any(policy is known.make for known in PRESETS.values()) or isinstance(policy, type):
        policy = policy()  # type: ignore[operator]
    if isinstance(policy, Policy):
        return policy if policy.compiled else copy.deepcopy(policy)
    if isinstance(policy, CustomPolicy):
        return Policy(CustomModel(copy.deepcopy(policy)), AsGiven(), preset=type(policy).__name__)
    arms = " Give arms by name, as in Bandit(arms=[...])." * isinstance(policy, list | tuple | range)
    raise InputError(
        f"policy is {shown(policy)}: give a name such as 'linucb', a Policy, "
        f"or an object with a method probabilities(context, arms).{arms}"
    )


def preset_name(text: str) -> str:
    if (name := text.strip().lower().replace("_", "-")) in PRESETS:
        return name
    if name.endswith(".model"):
        raise InputError(
            f"{shown(text)} is a model file, not a policy's name. In Python, ma.load opens it, and "
            "ma.estimate(ma.load(path), log) judges it. serve takes it as --model."
        )
    if name.startswith("--"):
        raise InputError(
            f"There is no policy {shown(text)}. In place of Vowpal Wabbit's flags, take 'auto', or see "
            "docs/vowpal-wabbit.md."
        )
    nearest = "".join(f" Did you mean {shown(it)}?" for it in difflib.get_close_matches(name, PRESETS, n=1))
    raise InputError(f"There is no policy {shown(text)}.{nearest} To list them, run: manyarm policies")
