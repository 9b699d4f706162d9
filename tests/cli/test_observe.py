import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from gamepay_cli.observations.study import attribute_risks
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.game import simulate_tables
from tests.games import written
from tests.mobility.games import lobbies, matches_of

AS_OF = ("--as-of", "2025-03-01")


def observed(gamepay, exports, *flags):
    gamepay("ingest", exports)
    gamepay("build-graph", *flags)
    gamepay("features", *flags)
    return gamepay("observe", *flags, "--json")


def test_counts_agree_with_the_stored_features_and_the_raw_payments(
    gamepay, sample_workspace, sample_data
):
    result = gamepay("observe", "--json").json
    assert result["as_of"] == "2025-03-17"
    paid = pl.read_csv(sample_data / "payments.csv.gz").filter(pl.col("amount") > 0)["player_id"]
    table = pl.read_parquet(sample_workspace / "snapshots/2025-03-17/features.parquet")
    table = table.with_columns(pays=pl.col("player_id").is_in(paid.implode()))

    def counts(rows):
        return rows.height, rows["pays"].sum()

    def totals(*points):
        return sum(p["players"] for p in points), sum(p["new_payers"] for p in points)

    risks = {row["label"]: row for row in result["attributes"]}
    male, female = (table.filter(gender=gender)["pays"].mean() for gender in ("male", "female"))
    assert risks["Gender: male"]["ratio"] == pytest.approx(male / female)
    assert totals(risks["In a guild"]) == counts(table.filter("in_guild"))
    assert totals(*(row for row in risks.values() if row["attribute"] == "level")) == counts(table)
    curves, bands = result["curves"], result["activity_bands"]
    (ties,) = [row for row in curves["ties"] if row["threshold"] == 5]
    assert totals(curves["paying_neighbors"][6]) == counts(
        table.filter(pl.col("paying_neighbors").is_between(6, 7))
    )
    assert totals(ties["strong"][1]) == counts(table.filter(strong_paying_neighbors=1))
    assert totals(ties["weak"][2]) == counts(table.filter(weak_paying_neighbors=2))
    assert totals(*curves["neighbor_spend"][1:]) == counts(
        table.filter(pl.col("paying_neighbors") > 0)
    )
    four = table.filter(paying_neighbors=4)
    assert totals(*curves["shapes"]) == counts(four)
    assert totals(*curves["shapes"][:6]) == counts(four.filter(paying_components=1))
    assert totals(*(band["paying_neighbors"][4] for band in bands)) == counts(four)
    assert len(result["effects"]) == 6
    assert result["effects_periods"] == 4
    assert result["effects_new_payers"] > 3 * result["new_payers"]
    assert result["effects"][0]["raw_finding"] == "higher"

    assert not gamepay("observe", "--json").json["built"]
    text = gamepay("observe").out
    assert "associations" in text
    assert max(map(len, text.splitlines())) <= 80


def test_few_new_payers_give_a_warning_and_no_finding(gamepay, tiny_game):
    outcome = observed(gamepay, tiny_game / "input", *AS_OF)
    assert "too few to tell groups apart" in outcome.message
    assert {effect["finding"] for effect in outcome.json["effects"]} == {"too few"}


def test_a_game_without_graph_gender_or_level(gamepay, tiny_game):
    Path("exports").mkdir()
    shutil.copy(tiny_game / "input/payments.csv", "exports")
    events = pl.read_csv(tiny_game / "input/events.csv", infer_schema=False)
    events.drop("level").write_csv("exports/events.csv")
    result = observed(gamepay, "exports", *AS_OF).json
    assert [row["attribute"] for row in result["attributes"]] == ["login", "event:item_bought"]
    assert (result["curves"], result["effects"]) == (None, [])
    assert "no social effects" in gamepay("observe", *AS_OF).out
    assert "no social effects" in Path(gamepay("report").out.strip()).read_text("utf-8")


def test_needs_only_known_labels(gamepay, tiny_game):
    gamepay("ingest", tiny_game / "input")
    assert gamepay("observe", *AS_OF, "--json").json["candidates"] == 7
    assert "not known yet" in gamepay("observe", "--as-of", "2026-01-01", code=3).message


def test_no_payments_and_too_few_are_named(gamepay, tiny_game):
    gamepay("ingest", tiny_game / "input/events.csv")
    assert "--table payments" in gamepay("observe", *AS_OF, code=3).message
    Path("payments.csv").write_text("player_id,time\nann,2025-02-01\n")
    outcome = observed(gamepay, "payments.csv", *AS_OF)
    assert outcome.json["new_payers"] == 0
    assert "too few to tell groups apart" in outcome.message


def test_shared_matches_make_a_tie_between_friends_strong(gamepay):
    Path("exports").mkdir()
    played = [("a", day, "close payer") for day in range(6)] + [("a", 6, "far payer")]
    matches_of(lobbies(*played, ("a", 8, "far"))).write_csv("exports/matches.csv")
    Path("exports/friends.csv").write_text("player_id,friend_id\nclose,payer\nfar,payer\n")
    Path("exports/payments.csv").write_text("player_id,time\npayer,2025-01-06\nclose,2025-01-14\n")
    gamepay("ingest", "exports")
    as_of = ("--as-of", "2025-01-13")
    gamepay("build-graph", *as_of, "--relation", "friends", "--fixed", "friends")
    gamepay("features", *as_of)
    curves = gamepay("observe", *as_of, "--horizon", 2, "--json").json["curves"]
    (ties,) = [row for row in curves["ties"] if row["threshold"] == 5]
    assert (ties["strong"][1]["players"], ties["strong"][1]["new_payers"]) == (1, 1)
    assert (ties["weak"][1]["players"], ties["weak"][1]["new_payers"]) == (1, 0)


def test_later_rows_change_nothing_but_the_outcomes_of_the_horizon(gamepay, tmp_path):
    tables, cut = simulate_tables(GameConfig(players=1500, days=56, wall=6)), date(2025, 2, 3)
    day, end = pl.col("time").dt.date(), cut + timedelta(7)
    kept = {
        "all": tables,
        "horizon": {name: rows.filter(day < end) for name, rows in tables.items()},
        "outcomes": {
            name: rows.filter(day < (end if name in ("events", "payments") else cut))
            for name, rows in tables.items()
        },
    }
    found = []
    for name, rows in kept.items():
        gamepay("ingest", written(rows, tmp_path / f"{name}-exports"), "-w", name)
        flags = "--as-of", cut, "--horizon", 7, "--json", "-w", name
        found.append(
            [gamepay("observe", "--target", x, *flags).json for x in ("first-purchase", "spend")]
        )
    assert found[0] == found[1] == found[2] and found[0][0]["effects"] and found[0][0]["levels"]


def test_another_target_counts_its_lists_candidates_and_is_pruned(gamepay, sample_data):
    gamepay("ingest", sample_data)
    found = gamepay("observe", "--target", "churn", "--json").json
    assert {"platform", "country"} <= {row["attribute"] for row in found["attributes"]}
    place = f"targets/churn/snapshots/{found['as_of']}"
    assert place not in gamepay("prune", "--keep-days", 60, "--json").json["removed"]
    assert place in gamepay("prune", "--keep-days", 7, "--json").json["removed"]
    backtest = gamepay("run", "--target", "churn", "--model", "logistic", "--json").json[
        "evaluation"
    ]
    assert (found["candidates"], found["positives"]) == (
        backtest["candidates"],
        backtest["positives"],
    )


def test_ties_that_only_come_with_play_do_not_stand_out():
    rng, size = np.random.default_rng(0), 30_000
    days = rng.integers(1, 15, size)
    matches = rng.poisson(days * rng.lognormal(0, 1, size))
    in_guild, is_central = rng.random(size) < matches / (matches + 10), rng.random(size) < 0.2
    pays = rng.random(size) < 0.02 * np.sqrt(1 + matches) * (1 + is_central)
    columns = {"login_days": days, "matches_played": matches, "level": 1}
    features = pl.DataFrame(columns | {"in_guild": in_guild, "is_central": is_central})
    found = {x.attribute: x for x in attribute_risks(features, pays)}
    assert found["guild"].risk.low > 1.3 and not found["guild"].alike.stands_out
    assert found["centrality"].alike.stands_out


def test_neighbours_that_come_with_any_match_have_no_like_players():
    rng, size = np.random.default_rng(0), 60_000
    matches = rng.poisson(rng.lognormal(1.5, 1.2, size))
    pays = rng.random(size) < 0.02 + 0.004 * np.minimum(matches, 50) + 0.03 * (matches == 0)
    columns = {"login_days": 1, "matches_played": matches, "level": 1, "has_relation": matches > 0}
    (found,) = attribute_risks(pl.DataFrame(columns), pays)
    assert np.isnan(found.alike.ratio) and not found.alike.stands_out
