"""Worlds: sources of rounds whose truth is known. docs/worlds.md is the manual."""

from collections.abc import Callable

from manyarm.errors import InputError, shown, unknown_name
from manyarm.worlds.base import World
from manyarm.worlds.linear import LinearWorld
from manyarm.worlds.news import NewsWorld
from manyarm.worlds.table import TableWorld

__all__ = ["WORLDS", "LinearWorld", "NewsWorld", "TableWorld", "World", "as_world"]

WORLDS: dict[str, Callable[..., World]] = {"news": NewsWorld, "linear": LinearWorld}


def as_world(world: World | str) -> World:
    """The world itself, or the built-in one of that name with its default options."""
    if isinstance(world, World):
        return world
    if not isinstance(world, str):
        raise InputError(f"world is {shown(world)}: give a World, or a name such as 'news'.")
    if world not in WORLDS:
        raise unknown_name("world", world, WORLDS)
    return WORLDS[world]()
