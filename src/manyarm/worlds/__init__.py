"""Worlds: sources of rounds whose truth is known. docs/worlds.md is the manual."""

from collections.abc import Callable
from functools import partial

from manyarm.errors import InputError, shown, unknown_name
from manyarm.worlds.abtests import ABTestWorld
from manyarm.worlds.base import World
from manyarm.worlds.diary import DiaryWorld
from manyarm.worlds.drift import DriftWorld
from manyarm.worlds.linear import LinearWorld
from manyarm.worlds.music import MusicWorld
from manyarm.worlds.news import NewsWorld
from manyarm.worlds.radio import RadioWorld
from manyarm.worlds.reco import RecoWorld
from manyarm.worlds.segments import SegmentWorld
from manyarm.worlds.table import TableWorld
from manyarm.worlds.tastes import KINDS
from manyarm.worlds.tradeoff import TradeOffWorld

__all__ = [
    "WORLDS",
    "ABTestWorld",
    "DiaryWorld",
    "DriftWorld",
    "LinearWorld",
    "MusicWorld",
    "NewsWorld",
    "RadioWorld",
    "RecoWorld",
    "SegmentWorld",
    "TableWorld",
    "TradeOffWorld",
    "World",
    "as_world",
]

WORLDS: dict[str, Callable[..., World]] = {
    "news": NewsWorld,
    "linear": LinearWorld,
    **{kind: partial(DriftWorld, kind) for kind in KINDS},
    "segments": SegmentWorld,
    "recogym": RecoWorld,
    "music": MusicWorld,
    "trade-off": TradeOffWorld,
    "radio": RadioWorld,
}


def as_world(world: World | str) -> World:
    """The world itself, or the built-in one of that name with its default options."""
    if isinstance(world, World):
        return world
    if not isinstance(world, str):
        raise InputError(f"world is {shown(world)}: give a World, or a name such as 'news'.")
    if world not in WORLDS:
        raise unknown_name("world", world, WORLDS)
    return WORLDS[world]()
