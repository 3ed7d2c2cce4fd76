"""The command that lists the policies."""

import inspect
from typing import Annotated, Any

import typer

from manyarm.cli.options import Json


def policies(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="One policy, with its options.")] = None,
    as_json: Json = False,
) -> None:
    """The names that --policy takes, and their options."""
    from manyarm.cli.output import emit
    from manyarm.policies.specs import PRESETS, SHARED_OPTIONS, preset_name
    from manyarm.report.parts import Brief, Say, Table

    def described(name: str) -> dict[str, Any]:
        about = (inspect.getdoc(PRESETS[name].make) or "").partition("\n\n")[0]
        return {"name": name, "about": " ".join(about.split()), "options": PRESETS[name].defaults}

    if name is None:
        found = list(map(described, PRESETS))
        table = Table(("policy", "what it is"), [(it["name"], it["about"]) for it in found])
        advice = Say("If in doubt, take auto. For a policy's options, run: manyarm policies NAME")
        emit(as_json, {"policies": found}, [table, advice])
    else:
        one = described(preset_name(name))
        rows = [(option, "" if value is None else str(value)) for option, value in one["options"].items()]
        shared = Say(f"It also takes: {', '.join(it for it in SHARED_OPTIONS if it not in one['options'])}.")
        blank = Say("A blank is left to the policy or its model: see docs/policies.md.", "aside")
        own: Brief = [Table(("option", "default"), rows), *[blank] * (None in one["options"].values())]
        emit(as_json, {"policies": [one]}, [Say(one["about"]), *own * bool(rows), shared])
