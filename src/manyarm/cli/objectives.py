"""Showing how a log's, or a policy's, several objectives fare."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from manyarm.cli.output import table
from manyarm.evaluation.compare import Comparison
from manyarm.evaluation.verdict import Effect


def described_objectives(result: Comparison) -> Iterator[RenderableType]:
    if (yardstick := result.yardstick) is None:
        return
    weights = ", ".join(f"{weight:.3g}" for weight in yardstick.weights)
    scales = ", ".join(
        f"{name} {scale:.4g}" + " (minimised)" * (name in yardstick.minimise)
        for name, scale in zip(yardstick.objectives, yardstick.scales, strict=True)
    )
    yield f"Values are Gini values, with weights {weights} from the worst objective up. Scales: {scales}."
    yield "Each objective's lift over the logging policy, with a 95% interval:"
    ranked = sorted(result.policies, key=lambda one: -one.value)
    yield _lifts("policy", result, ((one.policy, one.objectives) for one in ranked))
    if result.trade_off:
        yield "The trade-off, as the weights vary:"
        yield _lifts("aim", result, ((point.aim, point.objectives) for point in result.trade_off))
        yield "To judge and save a point, give its policy:"
        for point in result.trade_off:
            yield f"  {point.aim}: --policy {point.spec}"


def _lifts(heading: str, result: Comparison, lines: Iterable[tuple[str, dict[str, Effect]]]) -> Table:
    rows = table(heading, *result.logged_means)
    for label, effects in lines:
        rows.add_row(Text(label), *map(_cell, effects.values()))
    return rows


def _cell(effect: Effect) -> Text:
    value, low, high = effect.relative_lift
    return Text(f"{value:+.1%}\n{low:+.1%} to {high:+.1%}", "red" if effect.harmed else "")
