"""Pages as Chromium lays them out, at the widths of a small phone and of a desk."""

import re

import browser
import numpy as np
import planted
import polars as pl
import pytest

import manyarm as ma
from manyarm.evaluation.simulate import simulate_each
from manyarm.report.results import write

WIDTHS = 340, 1200
ODD = "<script>alert(1)</script>", "=1+1", "$5 to $9 \"'><img src=x>"


def odd_names():
    table = planted.table(6000).with_columns(
        pl.col("arm").replace(planted.ARMS, ODD), pl.col("device").replace(["phone", "desk"], ODD[:2])
    )
    return ma.compare(ma.read_log(table.rename({"device": ODD[2], "click": ODD[0]}), reward=ODD[0]), "linucb")


def long_names():
    random, rows = np.random.default_rng(0), 4000
    arms, kinds = random.integers(400, size=rows), random.integers(4, size=rows)
    contexts = pl.DataFrame({"column" * 50: ["value" * 60 + str(kind) for kind in kinds]})
    rewards = {"reward" * 40: 1e6 * random.random(rows) * (arms % 4 == kinds)}
    times = 1.7e9 + 600 * np.arange(rows)
    log = ma.Log.from_arrays(
        contexts, ["arm" * 100 + str(arm) for arm in arms], rewards, 1 / 400, times=times
    )
    return ma.compare(log, "linucb")


def objectives():
    table = planted.table(3000).with_columns(promoted=(pl.col("arm") == "c").cast(int))
    return ma.compare(ma.read_log(table, reward=["click", "promoted"]), "gini")


RESULTS = {
    "odd": odd_names,
    "long": long_names,
    "objectives": objectives,
    "tiny": lambda: ma.compare(ma.Log.from_arrays(None, [0, 1] * 6, [0] * 12, 0.5), "linucb"),
    "simulation": lambda: simulate_each(["uniform", "linucb"], "linear", 500, name=ODD[0]),
}


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """One test takes them all, so that one worker makes them, and Chromium starts once."""
    folder, pages = tmp_path_factory.mktemp("pages"), {}
    for name, make in RESULTS.items():
        write(make(), folder / f"{name}.html", command=f"manyarm compare {ODD[0]} {'long' * 99}")
        pages[name] = (folder / f"{name}.html").read_text(encoding="utf-8")
    views = [(name, width) for name in pages for width in WIDTHS]
    measures = browser.measured(folder, [(pages[name], width) for name, width in views])
    return pages, dict(zip(views, measures, strict=True))


def test_pages_fit_stand_alone_and_keep_names_as_text(seen):
    pages, views = seen
    for (name, width), view in views.items():
        assert (name, view["width"], view["spilling"], view["crowded"]) == (name, width, 0, 0)
        assert view["height"] < 12_000
        assert not {"script", "img", "link", "a", "iframe"} & set(view["tags"])
        assert ODD[0] in view["text"]
        assert not re.search(r"\b(nan|inf)\b", view["text"])
        assert max(view["lines"]) > width / 2
    for page in pages.values():
        assert not re.search(r"https?:|url\(|@import", page)
        assert len(page) < 100_000
    for width in WIDTHS:
        odd = views["odd", width]
        assert all(it in odd["text"] for it in (*ODD, f"linucb, by {ODD[2]}", f"raise the {ODD[0]} rate by"))
        right_of_zero = {name for name, distance in odd["lifts"] if distance > 0}
        assert "linucb" in right_of_zero and "uniform" not in right_of_zero
        assert "393 other arms" in views["long", width]["text"]
        assert "lift in promoted" in views["objectives", width]["text"]
