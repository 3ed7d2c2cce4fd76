"""The model file: safetensors, with a JSON header and no pickle. docs/model-file.md describes it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from manyarm import models, rules
from manyarm.engine.memory import CONTEXT_FIELD, ITEM_FIELD, Arm, Memory
from manyarm.engine.visibility import Visibility
from manyarm.errors import InputError
from manyarm.features.columns import Columns
from manyarm.features.encoder import Encoder
from manyarm.features.hashed import Hashed
from manyarm.features.plain import Features, Untouched
from manyarm.features.wide import Narrowed, Selection
from manyarm.files import PathLike, replacing
from manyarm.models.balanced.ledger import ACTIVE, GAIN
from manyarm.models.base import is_cache
from manyarm.numerics.arrays import Array
from manyarm.policies.balancing import Balance
from manyarm.policies.guard import Guard
from manyarm.policies.policy import Policy
from manyarm.rules.base import CRITICAL
from manyarm.situations import Situations
from manyarm.training.report import Training

FORMAT_VERSION = 1


class _Part(msgspec.Struct):
    kind: str
    options: dict[str, Any]


class _Guard(msgspec.Struct):
    critical: list[dict[str, str]]
    threshold: float
    least: float
    grow: bool


class _Header(msgspec.Struct):
    model: _Part
    rule: _Part
    floor: float
    objectives: list[str] | None
    preset: str | None
    options: dict[str, Any]
    seed: int
    decisions: int
    last_removal: int
    declared: bool
    arms: list[tuple[int | str, dict[str, float | str] | list[float] | None]]
    capacity: int
    homes: dict[str, int]
    # An encoder's columns, or the width of untouched or hashed vectors, or 0 if none are read.
    contexts: Columns | int
    items: Columns | int
    column_names: dict[str, str] = {}
    training: Training | None = None
    situations: Any = None
    guard: _Guard | None = None
    visibility: list[float] | None = None
    balance: dict[str, Any] | None = None
    selection: Selection | None = None  # of the context's columns, if it is wide


def save(memory: Memory, path: PathLike) -> None:
    content = packed(memory)
    with replacing(path) as stream:
        stream.write(content)


def packed(memory: Memory) -> bytes:
    policy = memory.policy
    if not policy.compiled:
        raise InputError(
            f"{policy.name} is Python code, which a model file cannot hold. Pickle the bandit instead."
        )
    header = _Header(
        model=_Part(type(policy.model).__name__, _without_ontologies(vars(policy.model))),
        rule=_Part(type(policy.rule).__name__, policy.rule._asdict()),  # type: ignore[attr-defined]
        floor=policy.floor,
        objectives=None if policy.objectives is None else list(policy.objectives),
        preset=policy.preset,
        options=dict(policy.options),
        seed=memory.seed,
        decisions=memory.decisions,
        last_removal=memory.last_removal,
        declared=memory.declared,
        arms=[(arm.id, arm.features) for arm in memory.arms.values()],
        capacity=memory.capacity,
        homes=memory.homes,
        contexts=_described(memory.contexts),
        items=_described(memory.items),
        column_names=memory.column_names,
        training=memory.training,
        situations=policy.situations and policy.situations.to_plain(),
        guard=_Guard(**_without_ontologies(policy.guard.options)) if policy.guard else None,
        visibility=None if policy.visibility is None else list(policy.visibility),
        balance=None if policy.balance is None else vars(policy.balance),
        selection=memory.contexts.selection if isinstance(memory.contexts, Hashed | Narrowed) else None,
    )
    arrays = {f"model.{name}": array for name, array in memory.learned.items() if not is_cache(name)}
    arrays["tally"] = memory.tally
    arrays |= {f"ledger.{name}": array for name, array in memory.ledger.items()}
    if memory.visibility.counts.size:
        arrays |= {f"visibility.{name}": array for name, array in vars(memory.visibility).items()}
    if policy.guard and policy.guard.grow:
        arrays["critical"] = memory.critical[: int(memory.tally[CRITICAL])]
    for name, maker in (("contexts", memory.contexts), ("items", memory.items)):
        if isinstance(maker, Encoder):
            arrays[name] = maker.scaling.stats
    text = msgspec.json.encode(header, enc_hook=lambda value: value.tolist()).decode()
    metadata = {"manyarm": str(FORMAT_VERSION), "header": text, "sha256": _digest(text, arrays)}
    return safetensors.numpy.save(arrays, metadata)


def load(path: PathLike) -> Memory:
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}.")
    # Only the header is read here, so a large file of another kind is refused at once.
    with _named(path), safetensors.safe_open(path, "numpy") as stream:
        _check_format(stream.metadata() or {}, path)
    return unpacked(Path(path).read_bytes(), path)


def unpacked(content: bytes, source: PathLike) -> Memory:
    with _named(source):
        arrays = safetensors.numpy.load(content)
        # The library gives the metadata only of a file.
        metadata = msgspec.json.decode(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
        _check_format(metadata, source)
        if metadata["sha256"] != _digest(metadata["header"], arrays):
            raise ValueError("its checksum does not match")
        return _restored(msgspec.json.decode(metadata["header"], type=_Header), arrays)


def _check_format(metadata: dict[str, str], source: PathLike) -> None:
    if "manyarm" not in metadata:
        raise InputError(f"{source} is not a manyarm model file.")
    if int(metadata["manyarm"]) > FORMAT_VERSION:
        raise InputError(
            f"{source} has format {metadata['manyarm']}, and this manyarm reads up to {FORMAT_VERSION}. "
            "Upgrade manyarm."
        )


@contextmanager
def _named(source: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{source} is truncated, damaged or not a model file ({error}).") from None


def _restored(header: _Header, arrays: dict[str, Array]) -> Memory:
    situated: dict[str, Any] = (
        {"ontologies": Situations.from_plain(header.situations)} if header.situations else {}
    )
    kind, options = getattr(models, header.model.kind), header.model.options
    if kind is models.Started:
        options["trained"] = models.Trained(**options["trained"])
    policy = Policy(
        kind(**options, **situated if kind is models.Cases else {}),
        getattr(rules, header.rule.kind)(**header.rule.options),
        header.floor,
        header.objectives,
        balance=None if header.balance is None else Balance(**header.balance),
        visibility=header.visibility,
        preset=header.preset,
        options=header.options,
    )
    used = set(header.homes.values())
    memory = Memory(
        policy,
        header.seed,
        header.declared,
        arms={str(arm): Arm(arm, np.array(it) if isinstance(it, list) else it) for arm, it in header.arms},
        contexts=_maker(CONTEXT_FIELD, header.contexts, policy.model, arrays.get("contexts")),
        items=_maker(ITEM_FIELD, header.items, policy.model, arrays.get("items")),
        capacity=header.capacity,
        homes=header.homes,
        free_homes=[home for home in range(header.capacity - 1, 0, -1) if home not in used],
        decisions=header.decisions,
        last_removal=header.last_removal,
        column_names=header.column_names,
        training=header.training,
    )
    if header.selection:
        memory.contexts = (Hashed if policy.model.hashes_contexts else Narrowed)(
            CONTEXT_FIELD, header.selection
        )
    if len(used) + len(memory.free_homes) != header.capacity - 1 or len(arrays["tally"]) > len(memory.tally):
        raise ValueError("its arms do not fit its arrays")
    if header.guard:
        memory.guard_with(Guard.of(**situated, **msgspec.structs.asdict(header.guard)))
    memory.tally[: len(arrays["tally"])] = arrays["tally"]
    _restore_lists_and_guard(memory, arrays)
    _restore_ledger(memory, arrays)
    learned = {
        name.removeprefix("model."): array for name, array in arrays.items() if name.startswith("model.")
    }
    # Kernels do not check bounds, so the arrays are copied into ones of the shapes that the layout implies.
    memory.learned = policy.model.grown(learned, memory.layout())
    for name, array in memory.learned.items():
        if not is_cache(name) and array.shape != learned[name].shape:
            raise ValueError(f"{name} has the wrong shape")
    return memory


def _restore_lists_and_guard(memory: Memory, arrays: dict[str, Array]) -> None:
    if "visibility.counts" in arrays:
        blank = memory.visibility
        memory.visibility = own = Visibility(*(arrays[f"visibility.{name}"].copy() for name in vars(blank)))
        if (own.counts.shape[:2], own.sums.shape) != (blank.counts.shape[:2], blank.sums.shape):
            raise ValueError("its counts by slot have the wrong shape")
    if memory.policy.guard:
        tree, critical = memory.policy.guard.situations.tree, arrays.get("critical", memory.critical)
        memory.critical = np.array(critical, np.int64).reshape(int(memory.tally[CRITICAL]), len(tree.roots))
        inside = (tree.roots <= memory.critical) & (memory.critical < tree.ends[tree.roots])
        if not (inside | (memory.critical == -1)).all():
            raise ValueError("it has a critical situation that is out of range")


def _restore_ledger(memory: Memory, arrays: dict[str, Array]) -> None:
    memory.open_ledger()
    for name, array in memory.ledger.items():
        if array.shape != arrays[f"ledger.{name}"].shape:
            raise ValueError("its ledger has the wrong shape")
        array[:] = arrays[f"ledger.{name}"]
    if memory.ledger and memory.ledger["counts"][ACTIVE] != np.count_nonzero(memory.ledger["book"][GAIN]):
        raise ValueError("its ledger is inconsistent")


def _without_ontologies(options: dict[str, Any]) -> dict[str, Any]:
    """The model and the guard share them, and the header has them once."""
    return {name: value for name, value in options.items() if name != "ontologies"}


def _described(maker: Features) -> Columns | int:
    return maker.columns if isinstance(maker, Encoder) else maker.width


def _maker(field: str, described: Columns | int, model: models.Model, stats: Array | None) -> Features:
    if isinstance(described, Columns):
        if stats is None or not all(0 <= partner < len(described.roles) for partner in described.partners):
            raise ValueError("its encoder is inconsistent")
        return Encoder(field, described, model.only_key, stats)
    if described and model.hashes_contexts:
        return Hashed(field)
    return Untouched(field, described, model.largest_feature) if described else Features(field)


def _digest(header: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].ravel().data)
    return digest.hexdigest()
