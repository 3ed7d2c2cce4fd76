"""A world's log as files that `read_log` reads back."""

from pathlib import Path

from manyarm.errors import InputError
from manyarm.files import PathLike, replacing
from manyarm.logs.log import Log


def output_folder(folder: PathLike) -> Path:
    """The folder, made if it is not there."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Name another.") from None
    return Path(folder)


def write_csv(log: Log, log_path: Path, items_path: Path) -> None:
    """For a log with times in whole seconds, a frame of contexts, and items that are mappings."""
    import polars as pl

    ids = pl.Series(list(map(str, log.arm_ids)))
    pools = pl.Series(["|".join(ids.gather(log.pools[pool])) for pool in range(len(log.pools))])
    # Neither file is replaced until both are written.
    with replacing(log_path) as rows, replacing(items_path) as items:
        for number, chunk in enumerate(log.chunks):
            assert isinstance(chunk.contexts, pl.DataFrame)
            events = {
                "time": (pl.Series(chunk.times).cast(pl.Int64) * 1000).cast(pl.Datetime("ms")),
                "arm": ids.gather(chunk.arms),
                "propensity": chunk.propensities,
                **dict(zip(log.objectives, chunk.rewards.T, strict=True)),
                "pool": pools.gather(chunk.pools),
            }
            table = pl.DataFrame(events).hstack(chunk.contexts)
            # Without an exponent, whole floats are written as 1 rather than 1.0.
            table.write_csv(
                rows, include_header=not number, datetime_format="%Y-%m-%dT%H:%M:%SZ", float_scientific=False
            )
        pl.DataFrame({"arm": ids}).hstack(pl.DataFrame(log.items)).write_csv(items, float_scientific=False)
