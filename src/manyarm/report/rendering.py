"""Parts as HTML. Every text goes through `_shown` and is then escaped."""

import functools
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

import manyarm
from manyarm.report.parts import Page, Part, legible
from manyarm.report.private import without_home, without_secrets

_LONGEST_NAME = 60


def document(page: Page, command: str | None) -> str:
    template = _templates().get_template("page.html")
    return template.render(page=page, command=command, version=manyarm.__version__)


def fragment(parts: Sequence[Part]) -> str:
    """For a notebook, which brings its own styles."""
    return _templates().get_template("notebook.html").render(parts=parts)


def shortened(name: str) -> str:
    """Long ids tend to differ at an end, so the middle goes."""
    name, half = _discreet(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def _shown(value: Any) -> Any:
    return _discreet(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _discreet(text: str) -> str:
    """Notes and policies can name files, and an arm can be an address."""
    return legible(without_home(without_secrets(text)))


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("manyarm.report"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"kind": lambda part: type(part).__name__, "shortened": shortened}
    return templates
