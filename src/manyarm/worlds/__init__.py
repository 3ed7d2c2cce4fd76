"""Worlds: sources of rounds whose truth is known."""

from manyarm.worlds.base import World

__all__ = ["World"]
