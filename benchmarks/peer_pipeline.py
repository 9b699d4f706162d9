"""`gamepay run`, as an analyst would write it with DuckDB, igraph and LightGBM.

    python -m benchmarks.peer_pipeline EXPORTS OUTPUT

It reads a made-up game's CSV files once, computes gamepay's features at the same three cut-offs,
fits two models, and writes the backtest's scores and today's. It imports nothing from gamepay,
checks no input, and knows the files' columns in advance.
"""

import json
import sys
from datetime import date, timedelta
from pathlib import Path

import duckdb
import lightgbm
import numpy as np
import pyarrow as pa
from sklearn.metrics import roc_auc_score

from benchmarks import peer_graph

HORIZON = timedelta(14)
CATEGORIES = ("gender", "country", "platform")

_LOAD = """
SET TimeZone = 'UTC';
SET preserve_insertion_order = false;
SET enable_progress_bar = false;
CREATE MACRO export(name) AS TABLE FROM read_csv(getvariable('folder') || '/' || name || '.csv');
CREATE TABLE players AS SELECT row_number() OVER ()::INT AS id, * FROM export('players');
CREATE VIEW ids AS SELECT id, player_id FROM players;
CREATE TABLE events AS
SELECT id, epoch(time) AS at_s, event, value::DOUBLE AS value, duration::INT AS duration,
       level::INT AS level
FROM export('events') JOIN ids USING (player_id);
CREATE TABLE matches AS
SELECT id, epoch(time) AS at_s, match_id, server_id
FROM export('matches') JOIN ids USING (player_id) WHERE NOT (is_bot OR is_spectator);
CREATE TABLE payments AS
SELECT id, min(time) AS time, arg_min(amount, time) AS amount
FROM export('payments') JOIN ids USING (player_id) GROUP BY id, transaction_id, amount > 0;
CREATE TABLE guilds AS FROM export('guilds') JOIN ids USING (player_id);
CREATE TABLE friends AS
SELECT a.id, b.id AS friend, time
FROM export('friends') f JOIN ids a USING (player_id) JOIN ids b ON b.player_id = f.friend_id;
CREATE TABLE first_purchases AS
SELECT id, min(time) AS paid_at FROM (
    SELECT id, time FROM payments WHERE amount > 0 UNION ALL SELECT id, first_paid_at FROM players
) WHERE time IS NOT NULL GROUP BY id;
"""

_AT_CUTOFF = """
CREATE OR REPLACE MACRO cutoff() AS TIMESTAMPTZ '{cutoff}';
CREATE OR REPLACE MACRO in_last(at_s, days) AS
    at_s >= epoch(cutoff()) - days * 86400 AND at_s < epoch(cutoff());
CREATE OR REPLACE TABLE payers AS
SELECT id, in_last(epoch(paid_at), 14) AS is_recent, coalesce(spend, 0) AS spend
FROM first_purchases LEFT JOIN (
    SELECT id, sum(amount) AS spend FROM payments WHERE in_last(epoch(time), 28) GROUP BY id
) USING (id) WHERE paid_at < cutoff();
CREATE OR REPLACE TABLE seats AS
SELECT DISTINCT id, match_id, server_id FROM matches WHERE in_last(at_s, 28);
CREATE OR REPLACE TABLE nodes AS
SELECT id, (row_number() OVER (ORDER BY id) - 1)::INT AS node, count(*) AS matches_played
FROM seats GROUP BY id;
CREATE OR REPLACE TABLE active AS
WITH days AS (
    SELECT id, ceil((epoch(cutoff()) - at_s) / 86400)::INT AS ago, max(at_s) AS last_s
    FROM (SELECT id, at_s FROM events UNION ALL SELECT id, at_s FROM matches)
    WHERE in_last(at_s, 28) GROUP BY ALL
), calendar AS (
    SELECT id, count(*) AS login_days, count(*) FILTER (ago <= 7) AS recent_days,
           sum(if(ago <= 14, 1, -1))::INT AS trend, max(ago) AS first_seen,
           (epoch(cutoff()) - max(last_s)) / 86400 AS recency
    FROM days GROUP BY id
), doings AS (
    SELECT id, max((at_s, level))[2] AS level, sum(duration)::DOUBLE AS play_time,
           count(*) AS events, count(*) FILTER (in_last(at_s, 7)) AS recent_events, {per_name}
    FROM events WHERE in_last(at_s, 28) GROUP BY id
)
SELECT calendar.*, doings.* EXCLUDE id, coalesce(matches_played, 0) AS matches_played
FROM calendar LEFT JOIN doings USING (id) LEFT JOIN nodes USING (id);
"""

_PER_NAME = """
count(*) FILTER (event = '{0}') AS count_{0}, max(value) FILTER (event = '{0}') AS max_{0},
coalesce(sum(value) FILTER (event = '{0}'), 0) AS sum_{0}"""

_EDGES = """
WITH seated AS (SELECT node, match_id, server_id FROM seats JOIN nodes USING (id))
SELECT a.node AS first, b.node AS second, count(*)::INT AS weight
FROM seated a JOIN seated b USING (match_id, server_id) WHERE a.node < b.node GROUP BY ALL
"""

_NODES = """
SELECT id, coalesce(spend, 0) AS spend, level, login_days, recency, trend,
       ln(1 + events) AS events, ln(1 + play_time) AS play_time,
       ln(1 + nodes.matches_played) AS matches_played,
       spend IS NOT NULL AS payer, coalesce(is_recent, false) AS recent_payer
FROM nodes JOIN active USING (id) LEFT JOIN payers USING (id) ORDER BY node
"""

_FEATURES = """
CREATE TABLE "{cutoff}" AS
WITH members AS (
    SELECT id, count(*) OVER guild - 1 AS guild_mates,
           count(spend) OVER guild / nullif(guild_mates, 0) AS guild_paying_share
    FROM guilds LEFT JOIN payers USING (id)
    WHERE time < cutoff() AND coalesce(left_at >= cutoff(), true)
    WINDOW guild AS (PARTITION BY guild_id)
), befriended AS (
    SELECT pairs.id, count(*) AS friends, count(spend) AS paying_friends
    FROM (
        SELECT id, friend FROM friends WHERE time < cutoff()
        UNION SELECT friend, id FROM friends WHERE time < cutoff()
    ) pairs LEFT JOIN payers ON payers.id = friend GROUP BY ALL
)
SELECT player_id, active.*, gender, country, platform, age, {social},
       guild_mates IS NOT NULL AS in_guild, coalesce(guild_mates, 0) AS guild_mates,
       guild_paying_share, coalesce(friends, 0) AS friends,
       coalesce(paying_friends, 0) AS paying_friends,
       paying_friends / friends AS friend_paying_share
FROM active ANTI JOIN payers USING (id) JOIN players USING (id) LEFT JOIN social USING (id)
LEFT JOIN members USING (id) LEFT JOIN befriended USING (id) ORDER BY id
"""


def _features(database: duckdb.DuckDBPyConnection, cutoff: date) -> None:
    """Leave the features in a table that is named for the cut-off."""
    names = database.sql("SELECT DISTINCT event FROM events ORDER BY event").fetchall()
    per_name = ", ".join(_PER_NAME.format(name) for (name,) in names)
    database.execute(_AT_CUTOFF.format(cutoff=cutoff, per_name=per_name))
    nodes = database.sql(_NODES).fetchnumpy()
    ids, spend = nodes.pop("id"), nodes.pop("spend")
    social = peer_graph.features(database.sql(_EDGES).fetchnumpy(), nodes, spend)
    columns = {name: pa.array(values, from_pandas=True) for name, values in social.items()}
    database.register("social", pa.table({"id": ids, **columns}))
    filled = (name if "hop" in name else f"coalesce({name}, '0') AS {name}" for name in social)
    database.execute(_FEATURES.format(cutoff=cutoff, social=", ".join(filled)))
    database.unregister("social")


def _matrix(database: duckdb.DuckDBPyConnection, cutoff: date) -> pa.Table:
    codes = ", ".join(f"hash({name}) % 251 AS {name}" for name in CATEGORIES)
    numbers = f'SELECT * EXCLUDE player_id REPLACE ({codes}) FROM "{cutoff}"'
    query = f"SELECT COLUMNS(* EXCLUDE id)::FLOAT FROM ({numbers}) ORDER BY id"
    return database.sql(query).to_arrow_table()


def _labels(database: duckdb.DuckDBPyConnection, cutoff: date) -> np.ndarray:
    paid = f"coalesce(paid_at < '{cutoff + HORIZON}', false) AS paid"
    query = f'SELECT {paid} FROM "{cutoff}" LEFT JOIN first_purchases USING (id) ORDER BY id'
    return database.sql(query).fetchnumpy()["paid"]


def _fit(matrix: pa.Table, labels: np.ndarray) -> lightgbm.Booster:
    """Under-sampled like gamepay, and stopped early on a fifth of the players."""
    random = np.random.default_rng(0)
    is_kept = labels | (random.random(len(labels)) < 20 * labels.mean())
    is_held = random.random(len(labels)) < 0.2
    train, held = (
        lightgbm.Dataset(matrix.filter(rows), labels[rows], categorical_feature=list(CATEGORIES))
        for rows in (is_kept & ~is_held, is_kept & is_held)
    )
    options = {"objective": "binary", "learning_rate": 0.05, "num_leaves": 15, "verbose": -1}
    stop = lightgbm.early_stopping(30, verbose=False)
    return lightgbm.train(options, train, 1000, [held.set_reference(train)], callbacks=[stop])


def run(exports: Path, output: Path) -> dict[str, object]:
    database = duckdb.connect(config={"temp_directory": str(output / "spill")})
    database.execute("SET VARIABLE folder = ?", [str(exports)])
    database.execute(_LOAD)
    [(end,)] = database.sql("SELECT to_timestamp(max(at_s))::DATE + 1 FROM events").fetchall()
    training, backtest = end - 2 * HORIZON, end - HORIZON
    for cutoff in training, backtest, end:
        _features(database, cutoff)
    database.table(f'"{backtest}"').write_parquet(str(output / "features.parquet"))
    scores = {}
    for earlier, later in (training, backtest), (backtest, end):
        model = _fit(_matrix(database, earlier), _labels(database, earlier))
        scores[later] = model.predict(_matrix(database, later))
        players = database.sql(f'SELECT player_id FROM "{later}" ORDER BY id').to_arrow_table()
        ranked = database.from_arrow(players.append_column("score", [scores[later]]))
        ranked.order("score DESC").write_parquet(str(output / f"scores-{later}.parquet"))
    labels = _labels(database, backtest)
    auc = roc_auc_score(labels, scores[backtest])
    return {"as_of": str(backtest), "new_payers": int(labels.sum()), "auc": auc}


if __name__ == "__main__":
    print(json.dumps(run(*map(Path, sys.argv[1:]))))
