"""The command that runs the decision service."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from manyarm.cli.options import Json
from manyarm.errors import InputError

STORE = "manyarm.db"
StoreOption = Annotated[
    str,
    typer.Option(metavar="FILE|URL", envvar="MANYARM_STORE", help="An SQLite file, or postgresql://..."),
]


def serve(
    store: StoreOption = STORE,
    policy: Annotated[str | None, typer.Option(metavar="SPEC", help="Default: the store's, or auto.")] = None,
    model: Annotated[str | None, typer.Option(metavar="FILE", help="A model file to start from.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Several named bandits.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let a new policy or model take the place of what was learned.")
    ] = False,
    wait: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long a reward may take. Default: 10m.")
    ] = None,
    retention: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How long events are kept, as in 90d. Default: for ever."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Serve the caller's first arm, and only log the bandit's.")
    ] = False,
    holdout: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", min=0, max=0.99, help="Give this share the caller's first arm, to measure lift."
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs MANYARM_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes that answer requests.")] = 1,
    as_json: Json = False,
) -> None:
    """Choose, take rewards and learn over HTTP."""
    from manyarm.cli.output import emit
    from manyarm.service import processes
    from manyarm.service.config import DEFAULT, declaration, read_config

    check_extra()
    given = {"wait": wait, "retention": retention, "shadow": shadow or None, "holdout": holdout}
    options = {
        name: it for name, it in (given | {"policy": policy, "model": model}).items() if it is not None
    }
    if config is not None and (policy or model):
        raise InputError("--config names each bandit's policy or model: leave out --policy and --model.")
    bandits = {DEFAULT: declaration(options)} if config is None else read_config(config, options)

    def announce(url: str, policies: dict[str, str]) -> None:
        served = ", ".join(f"{name} ({spec})" for name, spec in policies.items())
        emit(as_json, {"url": url, "bandits": policies}, [f"Serving {served} at {url}"])
        sys.stdout.flush()

    processes.serve(store, bandits, host=host, port=port, workers=workers, replace=replace, announce=announce)


def check_extra() -> None:
    if not all(map(find_spec, ("prometheus_client", "psycopg", "starlette", "uvicorn"))):
        raise InputError("The service needs the extra `serve`. In a clone: pip install '.[serve]'")
