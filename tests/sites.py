"""Sound logs from many kinds of logger, as tables, and faults to plant in them."""

import numpy as np
import polars as pl
from scipy.special import expit, softmax

DAY = 86_400
LOGGERS = [
    "uniform",
    "skewed",
    "softmax",
    "greedy",
    "gaps",
    "learning",
    "pools",
    "lists",
    "marginal",
    "users",
]


def site(rows, logger="uniform", seed=0, arms=5):
    """A week of visits, with about 10% clicks. Every logger but the first two reads the features."""
    rng = np.random.default_rng(seed)
    slots = 3 if logger in ("lists", "marginal") else 1
    count = rows // slots
    users = rng.zipf(1.1, count) % (count // 5) if logger == "users" else np.arange(count)
    device, taste = rng.integers(3, size=count)[users], rng.normal(size=count)[users]
    times = 1.7e9 + np.sort(rng.random(count)) * 7 * DAY
    table = pl.DataFrame(
        {
            "time": times,
            "device": np.array(["phone", "desk", "tablet"])[device],
            "country": np.char.add("c", (rng.zipf(1.5, count) % 60).astype(str))[users],
            "taste": taste,
            "age": rng.integers(18, 80, count)[users],
            "orders": pl.Series(np.where(rng.random(count) < 0.1, np.nan, rng.poisson(0.2, count))).fill_nan(
                None
            ),
        }
    )
    likes = np.linspace(-0.4, 0.4, arms) + 0.5 * np.cos(np.arange(arms) + 2 * device[:, None])
    likes += 0.4 * taste[:, None] * np.sin(2.0 * np.arange(arms))
    rates = expit(likes - 2.3 + 0.3 * np.sin(2 * np.pi * times / DAY + seed)[:, None])
    clicks = rng.random((count, 1)) < rates
    if slots > 1:
        return _lists(table, softmax(likes, axis=1), clicks, rng, slots, logger == "marginal")
    luck = rng.random(count)[users]
    shares = _learned(device, clicks, luck) if logger == "learning" else _shares(logger, likes, device)
    if logger == "pools":
        # Each day retires an arm and brings a new one, and phones lack the oldest.
        first = ((times - times[0]) // DAY).astype(int)
        shares[device == 0, 0] = 0
        shares /= shares.sum(axis=1, keepdims=True)
        pools = np.array(["|".join(map(str, range(day + k, day + arms))) for day in range(7) for k in (0, 1)])
        table = table.with_columns(pool=pools[2 * first + (device == 0)], day=first)
    shown, each = drawn(shares, luck), np.arange(count)
    table = table.with_columns(
        arm=shown + (first if logger == "pools" else 0),
        propensity=shares[each, shown],
        click=clicks[each, shown].astype(int),
    )
    return table.with_columns(user_id=users) if logger == "users" else table


def _shares(logger, likes, device):
    arms = likes.shape[1]
    if logger in ("uniform", "users"):
        return np.full(likes.shape, 1 / arms)
    if logger == "skewed":
        return np.broadcast_to(softmax(np.linspace(0, 3, arms)), likes.shape)
    if logger == "greedy":
        return 0.9 * (likes == likes.max(axis=1, keepdims=True)) + 0.1 / arms
    if logger == "gaps":
        return softmax(np.where((device[:, None] == 0) & (np.arange(arms) < 2), -np.inf, likes), axis=1)
    return softmax(2 * likes, axis=1)


def _learned(device, clicks, luck):
    """It leans ever harder on each device's click rates so far, with a small floor."""
    count, arms = clicks.shape
    shares, (won, tried) = np.zeros((count, arms)), np.ones((2, 3, arms))
    for step, rows in enumerate(np.array_split(np.arange(count), 50)):
        shares[rows] = (0.95 * softmax(step * won / (tried + 9), axis=1) + 0.05 / arms)[device[rows]]
        shown = drawn(shares[rows], luck[rows])
        np.add.at(tried, (device[rows], shown), 1)
        np.add.at(won, (device[rows], shown), clicks[rows, shown])
    return shares


def drawn(shares, luck):
    return (luck[:, None] > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)


def _lists(table, shares, clicks, rng, slots, marginal):
    """Conditional lists pin arm 0 in the last slot on phones. Marginal ones rotate one draw down the page."""
    each, parts = np.arange(len(table)), []
    pins = (table["device"] == "phone").to_numpy() & (not marginal)
    shares[pins, 0] = 0
    for slot in range(slots):
        pinned = pins & (slot == slots - 1)
        if not (marginal and slot):
            shares /= shares.sum(axis=1, keepdims=True)
            shown = np.where(pinned, 0, drawn(shares, rng.random(len(each))))
            chances = np.where(pinned, 1.0, shares[each, shown])
            shares[each, shown] = 0
        else:
            shown = (shown + 1) % shares.shape[1]
        columns = {"arm": shown, "propensity": chances, "click": clicks[each, shown].astype(int)}
        columns |= {} if marginal else {"page_id": each, "pinned": pinned}
        parts.append(table.with_columns(position=slot, **columns))
    return pl.concat(parts).sort("time", "position")


def with_leak(table, kind, seed=0):
    rng, click, arm = np.random.default_rng(seed), table["click"].to_numpy(), table["arm"].to_numpy()
    noise = rng.normal(size=len(table))
    columns = {
        "purchase": click * (rng.random(len(table)) < 0.1) * np.exp(noise),
        "dwell": np.exp(noise / 2 + 2 * click),
        "visit": np.maximum(click, rng.random(len(table)) < 0.1 + 0.1 * (arm % 2)),
        "price": 10.0 + arm % 3,
        "latency": noise + 0.3 * (arm % 2),
    }
    return table.with_columns(later=columns[kind])


def misstated(table, factor):
    """The commonest arm's propensities are too low by a factor."""
    common = pl.col("arm") == pl.col("arm").mode().min()
    return table.with_columns(propensity=pl.col("propensity") / pl.when(common).then(factor).otherwise(1))


def with_copies(table, share, seed=0):
    return pl.concat([table, table.sample(fraction=share, seed=seed)])


def unfinished(table, delay, seed=0):
    """Clicks take so long on average, and those that come after the last row are lost."""
    times = table["time"].to_numpy()
    came = times + np.random.default_rng(seed).exponential(delay, len(table)) <= times.max()
    return table.with_columns(click=table["click"] * came)
