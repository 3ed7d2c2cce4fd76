"""What the checks mean for a verdict, an estimate and a trained model."""

import json

import planted
import pytest
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.logs.log import ESTIMATED


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in words else " ".join(result.stdout.split())


@pytest.fixture
def hillstrom(data):
    return data / "hillstrom/hillstrom.csv.gz", "--arm", "segment", "--reward", "visit", "--policy", "linucb"


def test_training_on_hillstrom_needs_none_of_tomorrows_columns(hillstrom, tmp_path):
    def trained(*options):
        said = run("train", *hillstrom, "--propensity", "uniform", "-o", tmp_path / "m.model", *options)
        bandit, customer = ma.load(tmp_path / "m.model"), {"recency": 3, "history": 200, "mens": 1}
        return said, [bandit.scores(customer | later) for later in ({}, {"conversion": 1, "spend": 90})]

    said, scores = trained()
    assert "Warning: Left out 'conversion' and 'spend'" in said
    assert scores == 2 * trained("--ignore", "conversion,spend")[1][:1]
    said, (before, after) = trained("--keep", "conversion,spend")
    assert "Kept 'conversion' and 'spend' as asked" in said
    assert after["No E-Mail"].mean > before["No E-Mail"].mean + 0.5


def test_training_says_when_its_log_is_unfit_or_its_propensities_estimated(tmp_path):
    planted.table(3_000, planted.SKEWED).write_csv(tmp_path / "log.csv")
    command = "train", tmp_path / "log.csv", "--policy", "linucb", "-o", tmp_path / "m.model", "--propensity"
    assert "Do not rely on it: the log fails its check of propensities." in run(*command, "uniform")
    assert run(*command, "estimate").count(ESTIMATED) == 1
    assert run(*command, "estimate", "--json")["checks"]["estimated"]
