"""The manual's commands run, and it names every command, flag and function as it is."""

import re
import shlex
import subprocess
from importlib import import_module
from pathlib import Path

import pytest

import demo
from gamepay_cli import api
from gamepay_cli.commands.command import COMMANDS, converted
from gamepay_cli.commands.config import read_config
from tests.commands import every_command, reference
from tests.games import stored

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}
DASK_FLAGS = {"--host", "--no-dashboard", "--nworkers", "--nthreads", "--memory-limit"}
RETIRED_FLAGS = {"--negatives", "--hole-communities"}
BENCHMARK_FLAGS = {"--games", "--paper", "--full", "--rows", "--repeats"}


def blocks(name, language):
    return re.findall(f"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.S | re.M)


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "sh")])
def test_a_pages_commands_run_in_order(name, gamepay, sample_data, request, monkeypatch):
    monkeypatch.setattr("gamepay_cli.mobility.classification.classify.TREES", 4)
    Path("gamepay.toml").write_text("[mobility]\nsample = 300\n")
    Path("sample_data").symlink_to(sample_data)
    lines = "".join(blocks(name, "sh")).replace("\\\n", "").splitlines()
    if lines[0].startswith("gamepay run sample_data"):
        request.getfixturevalue("sample_workspace")  # What that line would build, built only once.
    for line in lines:
        if line.startswith("gamepay "):
            gamepay(*shlex.split(line, comments=True)[1:])
        else:
            subprocess.run(line, shell=True, check=True)


@pytest.mark.slow
def test_the_references_python_runs_and_names_the_whole_api(sample_workspace, sample_data):
    Path("sample_data").symlink_to(sample_data)
    sample_workspace.rename("study")
    names = {}
    exec("".join(blocks("reference.md", "python")), names)
    assert names["best"].equals(stored("scores", "2025-03-31", "study").head(100))
    assert ((names["scores"] > 0) == names["labels"]).all()
    assert not [name for name in api.__all__ if name not in PAGES["reference.md"].read_text()]


def test_the_sources_of_the_input_page_load_a_studios_own_exports(gamepay):
    Path("gamepay.toml").write_text(*blocks("input.md", "toml"))
    Path("exports").mkdir()
    exports = {
        "sessions_03": "User ID,Session Start,Session Length (s)\nann,03/25/2025 6:30 PM,90",
        "purchases": "Order ID,User ID,Purchase Date,Price,Status\n"
        "1,ann,2025-03-25T18:00Z,$10,Completed\n2,ann,2025-03-25T19:00Z,€5,Failed",
        "users": "User ID,Install Date,Media Source\nann,2025-03-20,Organic",
    }
    for name, text in exports.items():
        Path(f"exports/{name}.csv").write_text(text + "\n", "utf-8-sig")
    gamepay("ingest")
    events, payments, players = map(api.load_table, ("events", "payments", "players"))
    assert (f"{events['time'].item():%d %H:%M}", events["duration"].item()) == ("25 17:30", 90)
    assert payments["amount"].to_list() == [pytest.approx(9.3)]
    assert (players["time"].item().day, players["media source"].item()) == (20, "Organic")


def test_the_references_settings_are_understood(gamepay):
    Path("gamepay.toml").write_text(*blocks("reference.md", "toml"))
    given = converted(COMMANDS["mobility"], read_config().defaults("mobility"))
    assert (given["window"], given["merge"]) == (21, ("us-2=us-1",))


def test_every_command_and_flag_is_documented():
    assert PAGES["reference.md"].read_text() == reference(), "Run `make docs`."
    for path, command in every_command().items():
        flags = [flag for flag in command.params if flag.param_type_name == "option"]
        assert not [flag.name for flag in flags if not flag.help], path


@pytest.mark.parametrize("name", PAGES)
def test_flags_and_links_exist(name):
    text = PAGES[name].read_text()
    flags = {word for c in every_command().values() for flag in c.params for word in flag.opts}
    flags |= (
        DASK_FLAGS
        | BENCHMARK_FLAGS
        | {"--help", "--help-all"}
        | (RETIRED_FLAGS if name == "CHANGELOG.md" else set())
    )
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)) <= flags
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[name].parent / (file or name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_demos_commands_parse(monkeypatch, tmp_path):
    commands, typed = every_command(), []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "main", lambda words, *_, **__: typed.append(words))
    demo.tour()
    assert len(typed) > 10
    for words in typed:
        length = 1 if words[0] in commands else 2
        commands[" ".join(words[:length])].make_context("gamepay", words[length:])


def test_the_readme_lists_every_page():
    assert not [
        name for name in list(PAGES)[2:] if f"docs/{name}" not in PAGES["README.md"].read_text()
    ]


def test_the_functions_behind_the_papers_exist():
    tables = PAGES["papers.md"].read_text().partition("| function |")[2]
    named = re.findall(r"`([a-z_.]+)\.(\w+)`", tables)
    assert len(named) > 30
    for module, function in named:
        assert hasattr(import_module(f"gamepay_cli.{module}"), function), function
