import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest

from gamepay_cli.engine.report import gather
from gamepay_cli.job import open_job
from gamepay_cli.report.page import render
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_tables

NAMES = ["<script>alert(1)</script>", r"$\frac{a$ & b$", "東京サーバー", '{{ 7 * 7 }}"><b>']


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts, self.labels = [], [], [], []
        self.source = Path(path).read_text("utf-8")
        self.feed(self.source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        (self.labels if self.lasttag == "text" else self.texts).append(data)


def report(gamepay, *flags):
    return Page(gamepay("report", *flags).out.strip())


def test_the_verdict_comes_first_and_missing_parts_name_their_commands(gamepay, sample_workspace):
    backtest = gamepay("evaluate", "--json").json
    page = report(gamepay)
    verdict, _, rest = page.text.partition("Where does the list work?")
    assert "Use the list: it finds new payers better than a simple rule does" in verdict
    assert f"Fairly sure: the test rests on {backtest['new_payers']} new payers" in verdict
    assert not re.search("AUC|Figure|Table|interval", verdict.partition("Which free")[2])
    assert all(word in rest for word in ("Platform", "ios", "Age"))
    assert f"{backtest['top']['10']['lift']:.1f}× as many" in verdict
    assert backtest["verdict_text"] in rest
    assert f"LCFM, has AUC {backtest['lcfm']['auc']:.3f}" in rest
    assert (
        f"{backtest['lcfm']['graph_gain']['auc_gain']:+z.3f}" in rest.partition("The graph of")[2]
    )
    assert page.tags.count("svg") == 7
    for command in ("evaluate --compare", "evaluate --ablate", "observe", "mobility"):
        assert f"<code>gamepay {command}</code>" in page.source
    assert "Stale" not in page.text
    assert report(gamepay, "-o", "new/copy.html").source == page.source


def test_a_page_has_one_expected_revenue_and_totals_have_intervals(gamepay, sample_workspace):
    gamepay("run", "--target", "spend", "--target", "churn", "--model", "logistic")
    result = gamepay("report", "--json").json
    text, at_risk = Page(result["output"]).text, result["revenue_at_risk"]
    assert "The coming revenue is in the forecast" in text and "USD is expected" not in text
    assert text.count("are expected from the") == text.count("(nine times in ten,") == 3
    assert at_risk["interval"][0] < at_risk["at_risk"] < at_risk["interval"][1]


def test_a_latest_period_with_no_positive_shows_no_cards(sample_workspace):
    with open_job(str(sample_workspace)) as job:
        contents = gather(job)
    contents.lists[0].parts["evaluation"].summary["positives"] = 0
    assert "In the test, from" not in render(contents)


def test_stale_and_damaged_parts_are_marked(gamepay, sample_workspace):
    Path("payments.csv").write_text("player_id,time,amount\nlate,2025-03-20T10:00:00Z,5\n")
    gamepay("ingest", "payments.csv")
    outcome = gamepay("report", "--json")
    assert "as stale: model, scores, evaluation" in outcome.message
    assert (
        "Stale: the test of the list, because labels changed" in Page(outcome.json["output"]).text
    )
    (sample_workspace / "snapshots/2025-03-17/curves.parquet").write_bytes(b"cut")
    page = report(gamepay)
    assert "Damaged: the test of the list" in page.text
    assert page.tags.count("svg") == 3  # The game's own.


@pytest.mark.slow
def test_names_from_the_data_stay_text_and_no_player_is_named(gamepay):
    tables = simulate_tables(GameConfig(players=1200, days=56, servers=4))
    servers = {f"server-{number}": name for number, name in enumerate(NAMES, 1)}
    tables["matches"] = tables["matches"].with_columns(pl.col("server_id").replace(servers))
    genders = {"male": NAMES[1], "female": NAMES[2]}
    tables["players"] = tables["players"].with_columns(pl.col("gender").replace(genders))
    Path("exports").mkdir()
    for name, rows in tables.items():
        rows.write_parquet(f"exports/{name}.parquet")
    members = tables["players"][:400].select("player_id", group=pl.Series(NAMES * 100))
    members.with_columns(time=pl.lit("2025-02-01")).write_csv("members.csv")
    gamepay("ingest", "exports")
    for command in ("build-graph", "features", "observe"):
        gamepay(command, "--as-of", "2025-02-10")
    gamepay(
        "mobility", *(f"--task={task}" for task in ("networks", "follows", "flows", "forecast"))
    )
    gamepay("mobility", "--failover", NAMES[0])
    gamepay("campaign", "import", "spring", "members.csv")
    findings = gamepay("campaign", "readout", "spring", "--json").json["findings"]
    page = report(gamepay)
    assert {*NAMES, f"Gender: {NAMES[1]}"} <= set(page.labels)
    assert {*NAMES, *findings} <= set(page.texts)
    assert not {"script", "link", "img", "image", "iframe"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
    assert "://" not in page.source
    assert not re.search(r"\bp\d{4}\b", " ".join(page.texts + page.labels))


@pytest.mark.slow
def test_a_tiny_game_with_skipped_models(gamepay, tiny_game):
    gamepay("ingest", tiny_game / "input")
    assert "has not been tested yet" in report(gamepay).text
    gamepay("mobility")
    page = report(gamepay)
    assert "Skipped: the model of who gains followers, because" in page.text
    assert "One follow network" in page.text


def test_an_empty_workspace_is_refused(gamepay):
    assert "holds nothing to report" in gamepay("report", code=3).message


@pytest.mark.parametrize("name", ["events.csv", "gamepay.toml"])
def test_output_replaces_only_a_web_page(gamepay, tiny_game, name):
    shutil.copytree(tiny_game / "input", "exports")
    gamepay("ingest", "exports")
    Path(name).write_text("# mine")
    assert "nothing was written" in gamepay("report", "-o", name, code=2).message
    assert Path(name).read_text() == "# mine"


@pytest.mark.slow
def test_a_backtest_with_no_new_payer_is_too_few_to_judge(gamepay):
    tables = simulate_tables(GameConfig(players=2500, days=56, matches_per_day=0))
    tables["events"].write_parquet("events.parquet")
    earlier = tables["payments"].filter(pl.col("time").dt.date() < pl.date(2025, 2, 17))
    earlier.write_parquet("payments.parquet")
    gamepay("ingest", "events.parquet", "payments.parquet")
    quiet = ("--quiet-days", "2025-02-17..2025-03-02")
    gamepay("run", "--model", "logistic", "--as-of", "2025-02-17", *quiet)
    gamepay("observe")
    page = report(gamepay)
    assert "Do not rely on the list yet: there is too little to judge it by" in page.text
    assert "Start from the top" not in page.text


def test_a_page_of_matches_alone_asks_for_payments_and_points_to_mobility(gamepay, tiny_game):
    gamepay("ingest", tiny_game / "input/matches.csv")
    gamepay("mobility", "--task", "forecast", "--horizon", 7)
    page = Path(gamepay("report").out.strip()).read_text("utf-8")
    verdict = page.partition("</section>")[0]
    assert "--table payments" in verdict
    assert "Mobility is ready" in verdict
    expected = pl.read_parquet("gamepay-workspace/mobility/arrivals.parquet")["expected"][0]
    assert f"<td>{expected:.1f} <span" in page
