"""A page is passed around, so it leaves out what its maker would not pass on."""

import re
from pathlib import Path

from manyarm.errors import InputError
from manyarm.files import PathLike

_HIDDEN = "***"
_LOGIN = re.compile(r"(?<=://)[^/\s]{1,1000}(?=@)")
_NAMED = re.compile(
    r"(?i)((?:password|secret|token|credential|signature|[?&]sig|(?:[?&_-]|api|access)key)=)[^\s,&;'\"]+"
)


def without_secrets(text: str) -> str:
    """An address loses its login, and an option that is named like a secret loses its value."""
    return _NAMED.sub(rf"\1{_HIDDEN}", _LOGIN.sub(_HIDDEN, text))


def without_home(text: str) -> str:
    """The shell writes out the `~` that a user typed, with their name in it."""
    return re.sub(rf"(?<![\w./~]){re.escape(str(Path.home()))}(?=[/\\])", "~", text)


def check_page_name(path: PathLike) -> None:
    """So that a slip cannot put a page in the place of a log or a model."""
    if Path(path).suffix.lower() != ".html":
        raise InputError(f"Cannot write the report to {path}: end its name with .html.")
