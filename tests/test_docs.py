"""The manual's examples run, its links lead somewhere, and it names all that is public."""

import pkgutil
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.policies.specs import PRESETS, as_policy

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMANDS = get_command(app).commands
DATA_FILES = {
    "hillstrom.csv.gz": "hillstrom",
    "in-vehicle-coupon-recommendation.csv.gz": "coupon",
    "men.csv.gz": "obd/bts/men",
    "item_context.csv": "obd/bts/men",
}


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"^```.*?^```", "", text_of(page), flags=re.M | re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    assert [(file.name, anchor) for file, anchor in links(page) if not file.exists()] == []
    assert [
        (file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)
    ] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {file for file, _ in links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_the_commands_in_examples_have_real_options_and_policies():
    shell = "".join(block for page in PAGES for block in blocks(page, "(?:sh|console)"))
    lines = re.findall(r"^(?:\$ )?manyarm ([^|&\n]*)", shell.replace("\\\n", ""), re.M)
    assert len(lines) > 20
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        given = COMMANDS[name].make_context(name, words).params
        for spec in filter(None, [given.get("policy"), *(given.get("policies") or ())]):
            assert ".toml" in spec or as_policy(spec)


def test_toml_examples_are_toml():
    tables = [tomllib.loads(block) for page in PAGES for block in blocks(page, "toml")]
    assert tables and all(tables)


def test_the_reference_has_every_public_name_and_no_other():
    named = set(re.findall(r"`((?:ma|manyarm|Bandit)\.[\w.]+)`", text_of("docs/reference.md")))
    members = {f"Bandit.{name}" for name in dir(ma.Bandit) if not name.startswith("_")}
    deeper = {name for name in named if name.startswith("manyarm.") and pkgutil.resolve_name(name)}
    assert named - deeper == members | {f"ma.{name}" for name in ma.__all__}


def test_the_manual_has_every_command_option_and_policy():
    assert set(re.findall(r"^\| `manyarm (\w+)", text_of("docs/commands.md"), re.M)) == set(COMMANDS)
    assert [name for name in PRESETS if f"`{name}`" not in text_of("docs/policies.md")] == []
    # The options for reading a log go by their names in Python.
    words = set(re.findall(r"(?<![\w-])--?[\w-]+|(?<=`)\w+(?=[`=])", "".join(map(text_of, PAGES))))
    options = [it for command in COMMANDS.values() for it in command.params if it.opts[0].startswith("-")]
    assert [it.opts for it in options if not words & {*it.opts, it.name}] == []
