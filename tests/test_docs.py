"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from manyarm.cli.commands import app

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
DATA_FILES = {
    "hillstrom.csv.gz": "hillstrom",
    "in-vehicle-coupon-recommendation.csv.gz": "coupon",
    "men.csv.gz": "obd/bts/men",
    "item_context.csv": "obd/bts/men",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def provide(request, tmp_path, monkeypatch):
    """Move to an empty folder, and give it the public data that some text names."""
    monkeypatch.chdir(tmp_path)

    def link(text):
        for name, folder in DATA_FILES.items():
            if name in text:
                Path(name).symlink_to(request.getfixturevalue("data") / folder / name)

    return link


@pytest.mark.parametrize("page", [it for it in PAGES if blocks(it, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, provide):
    source = "\n".join(blocks(page, "python"))
    provide(source)
    names = {"__name__": page.stem}
    exec(compile(source, str(page), "exec"), names)
    assert "ma" in names


def test_the_readme_shows_what_its_command_prints(provide):
    (transcript,) = blocks(ROOT / "README.md", "console")
    command, *printed = transcript.replace("\\\n", "").splitlines()
    provide(command)
    result = CliRunner().invoke(app, shlex.split(command)[2:])
    assert " ".join(" ".join(printed).split()) in " ".join(result.stdout.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
