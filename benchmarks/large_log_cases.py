"""Logs at the edges of real use, as tables and as Vowpal Wabbit's text.

Each arm has one of 12 topics, and each visitor a taste. A match is clicked 20% of the time, and any other 5%.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

TOPICS, MATCHED, UNMATCHED = 12, 0.2, 0.05


class Case(NamedTuple):
    rows: int
    arms: int
    numbers: int = 6
    levels: tuple[int, ...] = (30,)  # of each category beside the taste
    item_features: bool = False
    pool: int | None = None  # how many of the arms each row offers
    k: int = 1
    words: int = 0  # the vocabulary of a query, which makes the log's source the text


CASES = {
    "5 arms": Case(1_000, 5, numbers=1),
    "10,000 arms": Case(2_500, 10_000),
    "100 of 100,000 items a row": Case(2_500, 100_000, item_features=True, pool=100),
    "1,000 features": Case(4_000, 20, numbers=1_000),
    "A million-level category": Case(12_500, 50, levels=(10**6,)),
    "Ten categories of 10 to 5,000": Case(25_000, 20, levels=tuple(10 * 2**it for it in range(10))),
    "Lists of 20 from 1,000": Case(4_000, 1_000, k=20),
    "Queries from 21,000 words": Case(25_000, 12, words=21_000),
}


def named(prefix: str, numbers: np.ndarray) -> pl.Series:
    return prefix + pl.Series(numbers.ravel()).cast(pl.String)


def catalogue(case: Case) -> pl.DataFrame:
    random, arms = np.random.default_rng(1), np.arange(case.arms)
    table = {"arm": named("item", arms)}
    if case.item_features:
        table |= {"topic": named("t", arms % TOPICS), "price": random.lognormal(3, 1, case.arms).round(2)}
    return pl.DataFrame(table)


def decisions(case: Case, rows: int) -> pl.DataFrame:
    """Single decisions favour some places three times over others. Lists are drawn uniformly."""
    random, pages, size = np.random.default_rng(0), rows // case.k, case.pool or case.arms
    tastes = random.integers(min(TOPICS, case.arms), size=pages)
    table = {"taste": named("t", tastes)}
    table |= {f"c{at}": named("v", random.integers(it, size=pages)) for at, it in enumerate(case.levels)}
    table |= {f"x{at}": random.normal(size=pages).round(3) for at in range(case.numbers)}
    if case.words:
        words = named("w", (case.words ** random.random((pages, 20))).astype(int))
        table["query"] = words.reshape((pages, -1)).arr.to_list().list.unique(maintain_order=True)
    frame = pl.DataFrame(table)[np.arange(rows) // case.k]
    if case.k > 1:
        arms = np.concatenate([random.choice(size, case.k, replace=False) for _ in range(pages)])
        slots = np.arange(rows) % case.k
        more = {"page_id": np.arange(rows) // case.k, "position": slots, "propensity": 1 / (size - slots)}
    else:
        chances = np.linspace(3, 1, size) / (2 * size)
        arms = random.choice(size, rows, p=chances)
        more = {"propensity": chances[arms]}
    if case.pool:
        pools = np.array([random.choice(case.arms, size, replace=False) for _ in range(rows)])
        arms, more["pool"] = (
            pools[np.arange(rows), arms],
            named("item", pools).reshape((rows, -1)).arr.to_list(),
        )
    rates = np.where(arms % TOPICS == tastes.repeat(case.k), MATCHED, UNMATCHED)
    more |= {"arm": named("item", arms), "click": 1 * (random.random(rows) < rates)}
    return frame.hstack(pl.DataFrame(more))


def spelt(frame: pl.DataFrame, names: list[str]) -> pl.Expr:
    words = [pl.format(f"{it}{'=' if frame[it].dtype == pl.String else ':'}{{}}", it) for it in names]
    return pl.concat_str(words, separator=" ")


def vw_lines(case: Case, frame: pl.DataFrame, items: pl.DataFrame) -> pl.Series:
    """A line for each event if all arms are bare and on offer, as that is Vowpal Wabbit's faster form."""
    own = "arm", "click", "propensity", "pool", "page_id", "position", "query"
    context = "|u " + spelt(frame, [name for name in frame.columns if name not in own])
    context += " |q " + pl.col("query").list.join(" ") if case.words else ""
    label = pl.format(":{}:{} ", -pl.col("click"), "propensity")
    if not case.pool:
        number = pl.col("arm").str.slice(4).cast(pl.Int64) + 1
        return frame.select(pl.format("{}{}{}", number, label, context)).to_series()
    actions = items.select(pool="arm", line="|a " + spelt(items, items.columns))
    offers = frame.select("arm", "pool", row=pl.row_index(), shared="shared " + context, label="0" + label)
    offers = offers.explode("pool").join(actions, "pool", maintain_order="left")
    lines = pl.when(pl.col("arm") == pl.col("pool")).then("label").otherwise(pl.lit("")) + pl.col("line")
    event = pl.format("{}\n{}\n", pl.col("shared").first(), lines.str.join("\n"))
    return offers.group_by("row", maintain_order=True).agg(event=event)["event"]


def write(case: Case, rows: int, folder: Path) -> None:
    folder.mkdir(parents=True)
    frame, items = decisions(case, rows), catalogue(case)
    vw_lines(case, frame, items).to_frame().write_csv(
        folder / "log.vw", include_header=False, quote_style="never"
    )
    frame.write_parquet(folder / "log.parquet")
    items.write_parquet(folder / "items.parquet")
