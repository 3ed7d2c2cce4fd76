"""The problems of the regret benchmark, and the cache of what its rivals scored on them."""

import gzip
import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from manyarm.logs.log import Chunk
from manyarm.worlds import ABTestWorld, DriftWorld, NewsWorld, SegmentWorld, TableWorld, World

SEEDS = range(5)
TABLE_ROUNDS = 20_000
CLICK_ROUNDS = 100_000
# A test lasts about 17,000 rounds, so fewer would hold only a handful.
UPWORTHY_ROUNDS = 300_000
# The archive's authors warn that tests between these days were not properly randomised.
BAD_WINDOW = np.array(["2013-06-25", "2014-01-11"], "datetime64[s]").astype(int)


class Problem(NamedTuple):
    group: str  # tables or clicks
    make: Callable[[Path], tuple[World, int]]  # from the data folder, the world and its rounds
    drifts: bool = False
    counted: bool = True  # in the group's geometric mean


def table(folder: str, *, label: int = -1, header: bool = True, ignore=None, in_order=False) -> Problem:
    def make(data: Path) -> tuple[World, int]:
        text = b"".join(gzip.decompress(path.read_bytes()) for path in files_of(data / folder, "*.csv.gz"))
        # Some files have a space after each comma, and one of adult's ends its labels with a full stop.
        text = text.replace(b", ", b",").replace(b"K.\n", b"K\n").replace(b"\n\n", b"\n")
        frame = pl.read_csv(text, has_header=header, infer_schema_length=None)
        world = TableWorld(frame, frame.columns[label], ignore=ignore, shuffle=not in_order)
        return world, world.rows if in_order else min(world.rows, TABLE_ROUNDS)

    return Problem("tables", make, drifts=in_order)


def clicks(world: World, **traits: bool) -> Problem:
    return Problem("clicks", lambda data: (world, CLICK_ROUNDS), **traits)


def upworthy(data: Path) -> tuple[World, int]:
    shown, clicked = (pl.read_csv(*files_of(data / "upworthy", f"{name}_matrix.csv.gz")) for name in "ny")
    # An id begins with the time at which its test was made.
    made = np.array([int(test[:8], 16) for test in shown.to_series()])
    sound = (made < BAD_WINDOW[0]) | (made >= BAD_WINDOW[1])
    return ABTestWorld(shown[:, 1:].to_numpy()[sound], clicked[:, 1:].to_numpy()[sound]), UPWORTHY_ROUNDS


def files_of(folder: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(folder.glob(pattern))):
        raise SystemExit(f"There is no {folder / pattern}: name the folder of data sets with --data.")
    return paths


PROBLEMS = {
    "mushroom": table("mushroom", label=0),
    "shuttle": table("shuttle"),
    "letter": table("letter", label=0),
    "satimage": table("satimage"),
    "pendigits": table("pendigits", header=False),
    "optdigits": table("optdigits", header=False),
    "magic": table("magic", header=False),
    "covertype": table("covertype_sample", ignore="Id"),
    "adult": table("adult", header=False),
    "elec2": table("elec2", in_order=True),
    "noaa": table("noaa_weather", in_order=True),
    "still": clicks(DriftWorld("still", click_rate=0.02)),
    "wandering": clicks(DriftWorld("wandering"), drifts=True),
    "jumping": clicks(DriftWorld("jumping"), drifts=True),
    "segments": clicks(SegmentWorld(click_rate=0.015)),
    "churn": clicks(NewsWorld(), drifts=True),
    "upworthy": Problem("clicks", upworthy, drifts=True),
    "seasonal": clicks(DriftWorld("seasonal"), drifts=True, counted=False),
}


class Episode:
    """One seed's rounds of a problem, whole. Arms go by their place in the row's pool."""

    def __init__(self, name: str, world: World, rounds: int, seed: int, cache: Path) -> None:
        self.name, self.world, self.rounds, self.seed, self._cache = name, world, rounds, seed, cache
        blocks = list(world.blocks(rounds, seed))
        self.chunk = Chunk.joined([block.log.chunks[0] for block in blocks])
        self.log = replace(blocks[0].log, chunks=[self.chunk])
        self.means = np.concatenate([block.means for block in blocks])
        self.rewards = np.concatenate([block.rewards[:, :, 0] for block in blocks])
        self.best = float(np.nanmax(self.means, axis=1).sum())
        self.uniform = float(np.nanmean(self.means, axis=1).sum())

    def regret_of(self, places: np.ndarray) -> float:
        return self.best - float(self.means[np.arange(self.rounds), places].sum())

    def cached(self, key: str, measure: Callable[[], float]) -> float:
        """What `measure` gave for this key, on exactly these rounds."""
        if key not in self._known:
            self._known[key] = measure()
            self._cache.mkdir(parents=True, exist_ok=True)
            with self._file.open("a") as file:
                print(json.dumps([key, self._known[key]]), file=file)
        return self._known[key]

    @cached_property
    def _file(self) -> Path:
        digest, contexts = hashlib.sha256(repr(self.log.items).encode()), self.chunk.contexts
        if contexts is not None:
            digest.update(contexts.write_csv(float_precision=6).encode())
        for array in (self.means.round(9), self.rewards, self.log.pools.members, self.chunk.pools):
            digest.update(array.tobytes())
        return self._cache / f"{self.name}-{self.seed}-{digest.hexdigest()[:16]}.jsonl"

    @cached_property
    def _known(self) -> dict[str, float]:
        return dict(map(json.loads, self._file.read_text().splitlines())) if self._file.exists() else {}


def episodes_of(name: str, data: Path, cache: Path) -> list[Episode]:
    return list(map(partial(Episode, name, *PROBLEMS[name].make(data), cache=cache), SEEDS))
