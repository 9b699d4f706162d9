"""Commands on a real scheduler with two workers give what they give on one machine."""

import json
import operator
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import polars
import pytest

pytest.importorskip("distributed")

from gamepay_cli import __version__
from gamepay_cli.errors import DataError, GateError, UsageError
from gamepay_cli.execution import cluster as product
from gamepay_cli.execution.runner import running
from gamepay_cli.readers import limits
from gamepay_cli.workspace.filesystems import filesystem_of
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.transaction import transaction
from tests.conftest import ROOT
from tests.execution import tasks
from tests.execution.servers import HOST, SECRETS, Cluster, unanswered_port, wait_until
from tests.workspace.small_game import FLAGS, contents, digest, small_game

PLACE = "gamepay-workspace"


@pytest.fixture(scope="module")
def cluster(s3_server, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.workers = [started.add_worker(), started.add_worker()]
        yield started


@pytest.fixture
def game(built_once):
    return small_game(built_once)


@pytest.fixture
def traffic(monkeypatch):
    """Each task's name, with the bytes sent to it and received from it."""
    seen, reply_of = [], product.Cluster._reply

    def recording(self, call, name):
        reply = reply_of(self, call, name)
        seen.append((name, call + reply[1]))
        return reply

    monkeypatch.setattr(product.Cluster, "_reply", recording)
    return seen


@pytest.mark.slow
def test_a_run_is_the_same_when_a_worker_is_killed_in_mid_write(gamepay, cluster, game, traffic):
    doomed = min(cluster.client.nthreads())
    cluster.client.run(tasks.die_in_next_write, workers=[doomed])
    gamepay("run", game / "exports", *FLAGS, "--scheduler", cluster.address)
    assert {worker.poll() for worker in cluster.workers} == {None, -signal.SIGKILL}
    cluster.add_worker()
    assert contents(PLACE) == contents(game / "workspace")
    assert {"spill", "rollup_partition", "behavior_partition"} <= {name for name, _ in traffic}


@pytest.mark.slow
def test_every_target_and_campaign_command_is_the_same(gamepay, cluster, game, traffic):
    """Campaign commands take no scheduler: they read what the cluster has made."""
    names = "first-purchase", "purchase", "spend", "spend:5", "churn", "lapse", "event:chat"
    targets = [word for name in names for word in ("--target", name)]
    listed = "--top", 600, "--holdout", 0.4, "--offer", "sale=0.1", "--waive", "all"
    then = "--as-of", "2025-01-14"
    players = polars.read_csv(game / "exports/payments.csv")["player_id"].unique().sort()
    groups = polars.when(polars.row_index() % 2 == 0).then(polars.lit("holdout"))
    players.to_frame().with_columns(group=groups.otherwise(polars.lit("sale"))).write_csv("in.csv")
    commands = [
        ("run", game / "exports", *targets, *FLAGS),
        ("run", "--newcomers", 1, "--target", "churn"),
        ("campaign", "plan", *then),
        ("campaign", "select", "sale", "--target", "churn", *listed, *then),
        ("campaign", "readout", "sale"),
        ("run", "--target", "uplift:sale"),
        ("campaign", "select", "next", "--target", "uplift:sale", *listed),
        ("campaign", "import", "other", "in.csv", *then),
        ("campaign", "readout", "other"),
    ]
    printed = {}
    for side, env in ("local", {}), ("remote", {"GAMEPAY_SCHEDULER": cluster.address}):
        printed[side] = [gamepay(*command, "--json", env=env).out for command in commands]
        Path(PLACE).rename(side)
    assert printed["remote"] == printed["local"]
    assert contents("remote") == contents("local")
    assert [name for name, _ in traffic].count("behavior_partition") > 3


@pytest.mark.slow
def test_pooled_cutoffs_and_money_ahead_are_the_same(gamepay, cluster, traffic):
    gamepay("simulate", "exports", "--players", 1500, "--days", 70, "--channels")
    commands = [
        ("run", "exports", "--window", 14, "--horizon", 7, "--target", "purchase"),
        ("forecast", "--days", 7, "--by", "channel"),
        ("ltv", "--days", 14),
    ]
    printed = {}
    for side, flags in ("local", ()), ("remote", ("--scheduler", cluster.address)):
        printed[side] = [gamepay(*command, *flags, "--json").out for command in commands]
        Path(PLACE).rename(side)
    assert printed["remote"] == printed["local"]
    assert contents("remote") == contents("local")
    model = max(Path("remote/targets/purchase/models").glob("*/model.json"))
    assert len(json.loads(model.read_text())["summary"]["tried"]) > 1
    assert {"behavior_partition", "play_days_partition"} <= {name for name, _ in traffic}


def test_one_large_file_is_split_and_no_row_passes_through_the_client(gamepay, cluster, traffic):
    count = limits.BLOCK_BYTES // 100
    rows = (f"player-{n},2025-03-0{1 + n % 3} 10:00:00,{'x' * 200}\n" for n in range(count))
    Path("events.csv").write_text("player_id,time,note\n" + "".join(rows))
    gamepay("ingest", "events.csv", "-w", "local")
    gamepay("ingest", "events.csv", "--scheduler", cluster.address)
    assert contents(PLACE) == contents("local")
    assert [name for name, _ in traffic].count("spill") == 3
    assert not any(b"player-" in data for _, data in traffic)
    assert sum(len(data) for _, data in traffic) < Path("events.csv").stat().st_size / 500


@pytest.mark.slow
def test_inputs_and_workspace_in_s3(gamepay, cluster, game, bucket):
    fs, exports = filesystem_of(f"{bucket}/exports")
    for file in (game / "exports").glob("*.csv"):
        fs.pipe_file(f"{exports}/{file.name}", file.read_bytes())
    place = "-w", f"{bucket}/workspace"
    outcome = gamepay("run", f"{bucket}/exports", *place, *FLAGS, "--scheduler", cluster.address)
    remote, local = Storage(place[1]), contents(game / "workspace")
    found = {name: remote.read_bytes(name) for name in remote.files("")}
    assert remote.files("bundles")
    found = {name: data for name, data in found.items() if not name.startswith("bundles/")}
    assert found.keys() == local.keys()
    # The catalog alone differs, since it says where the exports were.
    differing = [name for name, data in found.items() if digest(data) != local[name]]
    assert differing == ["tables/catalog.json"]
    assert gamepay("scores", *place).out == gamepay("scores", "-w", game / "workspace").out
    stored = map(remote.read_bytes, remote.files(""))
    everything = b"".join([*stored, outcome.out.encode(), outcome.err.encode()])
    assert not any(secret.encode() in everything for secret in SECRETS.values())


def test_failures_on_a_worker_keep_their_words_and_exit_code(gamepay, cluster):
    Path("events.csv").write_text("player_id,time\na,2025-03-01\nb,soon\n")
    local = gamepay("ingest", "events.csv", code=3)
    assert gamepay("ingest", "events.csv", "--scheduler", cluster.address, code=3).err == local.err
    assert contents(PLACE) == {}
    with running(cluster.address) as runner:
        with pytest.raises(GateError, match="5 is too large"):
            runner.map(tasks.square_below_five, range(20), "")
        with pytest.raises(DataError, match=r"A worker cannot find events\.csv"):
            runner.map(Path.read_bytes, [Path("events.csv")], "")


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs Linux")
def test_a_workspace_that_workers_cannot_see(gamepay, cluster):
    # This path leads each process to its own working folder, as a local disk would.
    outcome = gamepay("run", "-w", "/proc/self/cwd/w", "--scheduler", cluster.address, code=2)
    assert "cannot see /proc/self/cwd/w" in outcome.message


def test_tasks_leave_a_paused_worker_and_the_run_stops_when_all_pause(cluster, monkeypatch):
    for name in ("FIRST_WORKER_SECONDS", "LAST_WORKER_SECONDS", "_POLL_SECONDS"):
        monkeypatch.setattr(product, name, 0.3)
    try:
        with running(cluster.address) as runner:
            calls = [partial(tasks.pause_own_worker, None), *[partial(time.sleep, 0.1)] * 8]
            assert len(runner.map(operator.call, calls, "")) == 9
            with pytest.raises(DataError, match=r"has paused.*--memory-limit"):
                runner.map(operator.call, calls, "")
        with pytest.raises(DataError, match="has paused"), running(cluster.address):
            pass
    finally:
        cluster.client.run(tasks.set_paused, is_paused=False)


def test_a_worker_that_stands_still_is_passed_over_and_leaves_nothing(cluster, bucket, monkeypatch):
    stalled, storage = next(x for x in cluster.workers if x.poll() is None), Storage(bucket)
    names = [f"part-{n}" for n in range(6)]
    try:
        with running(cluster.address) as runner, transaction(storage) as changes:
            monkeypatch.setattr(product, "SILENT_SECONDS", 2)
            monkeypatch.setattr(product, "_POLL_SECONDS", 0.3)
            work = [(changes.staging, name, stalled.pid) for name in names]
            assert runner.map(tasks.write_after_standing_still, work, "") == names
        with running(cluster.address) as runner:
            assert len(runner.on_every_worker(int)) == 1
    finally:
        stalled.send_signal(signal.SIGCONT)
    wait_until(lambda: not any(cluster.client.run(tasks.executing).values()))
    assert storage.files("") == []


@pytest.mark.slow
def test_a_killed_scheduler_gives_the_message_and_no_traceback(tmp_path):
    (tmp_path / "events.csv").write_text("player_id,time\na,2025-03-01\n")
    with Cluster(tmp_path) as cluster:
        cluster.add_worker()
        cluster.client.run(tasks.kill_at_next_write, cluster.scheduler.pid)
        command = "-m", "gamepay_cli", "ingest", "events.csv", "--scheduler", cluster.address
        done = subprocess.run(
            [sys.executable, *command], cwd=tmp_path, capture_output=True, check=False
        )
    assert done.returncode == 3
    assert done.stderr.startswith(b"Error: The cluster at")
    assert b"Traceback" not in done.stderr


def test_a_worker_on_another_python_is_refused(gamepay, cluster):
    worker = min(cluster.client.nthreads())
    cluster.client.run(tasks.claim_python, (3, 99, 0, "final", 0), workers=[worker])
    try:
        message = gamepay("run", "--scheduler", cluster.address, code=2).message
    finally:
        cluster.client.run(tasks.claim_python, tuple(sys.version_info))
    assert f"{worker} has another version: Python is 3.99 there" in message


def test_an_unreachable_or_misspelt_scheduler(gamepay, monkeypatch):
    monkeypatch.setattr(product, "CONNECT_SECONDS", 0.3)
    with unanswered_port() as port:
        outcome = gamepay("run", "--scheduler", f"tcp://{HOST}:{port}", code=2)
        assert f"No Dask scheduler answers at tcp://{HOST}:{port}" in outcome.message
        outcome = gamepay("run", "--scheduler", f"tcp://me:hush@{HOST}:{port}", code=2)
    assert "tcp://HOST:PORT" in outcome.message
    assert "hush" not in outcome.message
    assert not Path(PLACE).exists()


@pytest.mark.slow
def test_a_cluster_that_is_empty_then_mismatched_then_deserted_then_gone(
    gamepay, tmp_path, monkeypatch
):
    for name in ("FIRST_WORKER_SECONDS", "LAST_WORKER_SECONDS", "_POLL_SECONDS"):
        monkeypatch.setattr(product, name, 0.3)
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    other = shutil.copytree(ROOT / "gamepay_cli", tmp_path / "other/gamepay_cli")
    (other / "__init__.py").write_text('__version__ = "0.0.9"')
    with Cluster(tmp_path) as cluster:
        command = "run", "--scheduler", cluster.address
        assert "has no workers" in gamepay(*command, code=2).message
        worker = cluster.add_worker(first_path=other.parent)
        assert "another version: gamepay is 0.0.9 there" in gamepay(*command, code=2).message
        cluster.client.run(tasks.set_version, "gamepay_cli", __version__)
        with running(cluster.address) as runner:
            cluster.client.run(tasks.set_version, "polars", "1.0")
            with pytest.raises(UsageError, match=r"polars is 1\.0 there"):
                runner.map(abs, [1], "")
            cluster.client.run(tasks.set_version, "polars", polars.__version__)
            with pytest.raises(DataError, match="--memory-limit"):
                runner.map(tasks.kill_process, [worker.pid], "")
            with pytest.raises(DataError, match="lost all its workers"):
                runner.map(abs, range(9), "")
        cluster.add_worker()
        with running(cluster.address) as runner, pytest.raises(DataError, match="its scheduler"):
            runner.map(tasks.kill_process, [cluster.scheduler.pid], "")
