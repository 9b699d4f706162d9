"""Workspaces on a real S3 server."""

import json
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from deltalake import write_deltalake

from gamepay_cli.workspace.filesystems import filesystem_of
from gamepay_cli.workspace.workspace import Workspace

pytest.importorskip("s3fs")

from aiohttp import ClientPayloadError

from gamepay_cli.errors import BusyError, DataError
from gamepay_cli.workspace import lock, s3
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.workspace import writing
from tests.execution.servers import HOST, SECRETS, unanswered_port
from tests.workspace import test_transaction as commits

DIE_HOLDING = """
import os, signal, sys
from gamepay_cli.workspace.workspace import writing
with writing(sys.argv[1]) as workspace, workspace.transaction() as changes:
    changes.write_bytes("half/done", b"")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.1)
    monkeypatch.setattr(lock, "TERM_SECONDS", 0.5)


@pytest.mark.slow
def test_a_commit_cut_off_midway_is_whole_or_absent(bucket, monkeypatch):
    request, made = s3._S3._call_s3, []
    for allowed in (1, 5, 6, 7, 8, 11, 13, 15, 16):
        storage, writes = commits.old_storage(f"{bucket}/{allowed}"), []

        async def cut_off(self, method, *arguments, writes=writes, allowed=allowed, **named):
            if method in ("put_object", "copy_object", "delete_object", "delete_objects"):
                writes.append(method)
            if len(writes) > allowed:
                raise DataError("The network is down.")
            return await request(self, method, *arguments, **named)

        with monkeypatch.context() as patch, suppress(DataError):
            patch.setattr(s3._S3, "_call_s3", cut_off)
            patch.setattr(s3._S3, "call_s3", s3.sync_wrapper(cut_off))
            commits.change(storage)
        made.append(commits.check_is_whole_and_recovers(storage.address))
    assert made == [False] * 3 + [True] * 6


def test_listings_show_what_another_client_has_just_done(bucket):
    storage, other = Storage(bucket), s3._S3(skip_instance_cache=True)
    storage.write_bytes("a/1", b"")
    assert storage.files("a") == ["a/1"]
    other.pipe_file(storage.locate("a/2"), b"")
    other.rm_file(storage.locate("a/1"))
    assert (storage.files("a"), storage.children("a")) == (["a/2"], ["2"])
    assert not storage.exists("a/1")


def test_spans_and_lines_read_as_from_a_disk(bucket, tmp_path):
    for storage in (Storage(bucket), Storage(str(tmp_path))):
        storage.write_bytes("text", b"one\ntwo\n")
        assert storage.read_span("text", range(2, 5)) == b"e\nt"
        with storage.open("text") as file:
            assert [file.readline(9), file.readline(2), file.tell()] == [b"one\n", b"tw", 6]


EVENTS = b"player_id,time\na,2025-03-01\nb,2025-03-02\n"


def test_standard_input_loads_into_a_bucket(gamepay, bucket):
    result = gamepay("ingest", "-", "--table", "events", "-w", bucket, "--json", stdin=EVENTS)
    assert result.json["added_rows"] == 2


@pytest.mark.parametrize("mark", ["", "/"])
def test_an_empty_object_named_like_a_folder_hides_nothing(gamepay, bucket, mark):
    storage = Storage(bucket)
    for folder in ("in", "in/events", "in/events/day=1", "w", "w/tables", "w/tables/events"):
        storage.fs.call_s3("put_object", Bucket=bucket[5:], Key=folder + mark, Body=b"")
    storage.write_bytes("in/events/day=1/0.csv", EVENTS)
    result = gamepay("ingest", f"{bucket}/in", "-w", f"{bucket}/w", "--json")
    assert (result.json["added_rows"], result.err) == (2, "")
    assert storage.children("w/tables") == ["catalog.json", "events"]
    assert gamepay("forget", "a", "-w", f"{bucket}/w", "--json").json["rows"] == {"events": 1}


@pytest.mark.parametrize("name", ["events.csv", "events.csv.gz", "events.parquet"])
def test_a_read_that_breaks_off_is_put_into_words(gamepay, bucket, monkeypatch, name):
    async def broken(*_):
        raise ClientPayloadError("Response payload is not completed")

    storage, request = Storage(bucket), s3._S3._call_s3

    async def cut_off(self, method, *arguments, **named):
        reply = await request(self, method, *arguments, **named)
        body = SimpleNamespace(read=broken, close=lambda: None)
        return reply | {"Body": body} if method == "get_object" else reply

    storage.write_bytes(name, EVENTS)
    monkeypatch.setattr(s3._S3, "retries", 1)
    monkeypatch.setattr(s3._S3, "_call_s3", cut_off)
    assert f"{name} broke off" in gamepay("ingest", f"{bucket}/{name}", code=3).message
    with pytest.raises(DataError, match="broke off"):
        storage.read_bytes(name)


def test_lists_can_be_written_to_a_bucket(gamepay, bucket, small_workspace):
    storage, select = Storage(bucket), ("campaign", "select", "a", "--top", 5, "--waive", "all")
    gamepay("scores", "-o", f"{bucket}/out/scores.csv")
    assert storage.read_bytes("out/scores.csv").decode() == gamepay("scores", "--format", "csv").out
    assert "does not exist" in gamepay(*select, "-o", "s3://no-bucket/a.csv", code=3).message
    assert "is a folder" in gamepay(*select, "-o", f"{bucket}/out", code=2).message
    assert not (small_workspace / "campaigns").exists()
    assert gamepay(*select, "-o", f"{bucket}/a.jsonl", "--json").json["output"].startswith(bucket)
    assert len(storage.read_bytes("a.jsonl").splitlines()) == 5
    gamepay("simulate", f"{bucket}/game", code=2)
    assert not Path("s3:").exists()


def test_a_second_writer_exits_75_or_waits(gamepay, bucket, monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0.1)
    order = []

    def second():
        with writing(bucket, wait=True):
            order.append("second")

    waiter = threading.Thread(target=second)
    with writing(bucket):
        waiter.start()
        assert "--wait" in gamepay("run", "-w", bucket, code=75).message
        order.append("first")
    waiter.join()
    assert order == ["first", "second"]
    assert Storage(bucket).files("") == []


def test_the_lock_of_a_killed_writer_frees_itself(bucket, short_lease):
    subprocess.run([sys.executable, "-c", DIE_HOLDING, bucket], check=False)
    assert Storage(bucket).children("") == [".lock", ".staging"]
    with writing(bucket) as workspace:
        assert workspace.storage.files("") == [".lock"]


def test_a_writer_that_stood_still_and_lost_its_lock_cannot_commit(
    bucket, short_lease, monkeypatch
):
    monkeypatch.setattr(lock.Lease, "_keep_renewing", lambda self: None)
    with ExitStack() as later:
        with pytest.raises(BusyError, match="lost its lock"), writing(bucket) as sleeper:
            successor = later.enter_context(writing(bucket))
            sleeper.remember_settings({"window": 1})
        successor.remember_settings({"horizon": 2})
        assert successor.last_settings() == {"horizon": 2}


def test_a_renewal_whose_reply_was_lost_keeps_the_lock(bucket, monkeypatch):
    monkeypatch.setattr(lock.Lease, "_keep_renewing", lambda self: None)
    held = lock.Lease(f"{bucket}/.lock")
    assert held.take()
    first = held._tag
    assert held._write(first)
    assert held._write(first)
    assert not lock.Lease(f"{bucket}/.lock")._write(first)
    held.release()


def test_a_bucket_that_may_only_be_read(gamepay, bucket):
    name, storage = bucket.removeprefix("s3://"), Storage(bucket)
    storage.write_bytes(".lock", b"")
    rule = {"Effect": "Deny", "Principal": "*", "Action": "s3:PutObject"}
    policy = {"Statement": [rule | {"Resource": f"arn:aws:s3:::{name}/*"}]}
    storage.fs.call_s3("put_bucket_policy", Bucket=name, Policy=json.dumps(policy))
    assert "holds nothing yet" in gamepay("status", "-w", bucket, code=3).message
    with pytest.raises(DataError, match=r"S3 refused .*/\.lock.*permissions"):
        storage.write_bytes(".lock", b"")


@pytest.mark.parametrize("use", ["ingest INPUT -w S3", "status -w S3", "ingest S3"])
class TestWhatCanBeWrong:
    @pytest.fixture
    def fail(self, gamepay, tiny_game, use):
        def run(address, code):
            words = {"INPUT": tiny_game / "input", "S3": address}
            message = gamepay(*(words.get(word, word) for word in use.split()), code=code).message
            assert not any(secret in message for secret in (*SECRETS.values(), "hush"))
            return message

        return run

    def test_missing_bucket(self, fail, s3_server):
        assert "does not exist" in fail("s3://no-such-bucket/folder", 3)

    def test_missing_credentials(self, fail, bucket, monkeypatch):
        for name in SECRETS:
            monkeypatch.delenv(name)
        assert "Set AWS_ACCESS_KEY_ID" in fail(f"{bucket}/folder", 2)

    def test_unreachable_server(self, fail, bucket, monkeypatch):
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr(s3._S3, "retries", 1)
        with unanswered_port() as port:
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{port}")
            assert f"{HOST}:{port} does not answer" in fail(f"{bucket}/folder", 3)
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:hush@{HOST}:{port}")
            assert "AWS_ENDPOINT_URL" in fail(f"{bucket}/folder", 3)

    def test_credentials_in_the_address(self, fail, s3_server):
        assert "no credentials" in fail("s3://key:hush/hush@bucket/folder", 2)


@pytest.mark.parametrize("key", ["a?v=1.csv", "a?versionId=1.csv", "a?token=1.csv"])
def test_a_key_with_a_question_mark_loads(gamepay, bucket, key):
    Storage(bucket).write_bytes(f"events/{key}", EVENTS)
    assert gamepay("ingest", f"{bucket}/events", "--json").json["added_rows"] == 2


def test_a_presigned_address_is_refused_and_not_repeated(gamepay, bucket):
    address = f"{bucket}/events.csv?a=1&X-Amz-Signature=hush"
    assert "hush" not in gamepay("ingest", address, code=2).message


def test_forget_fails_where_the_bucket_keeps_old_versions(gamepay, bucket):
    versioning = {"Bucket": bucket[5:], "VersioningConfiguration": {"Status": "Enabled"}}
    s3.connect().call_s3("put_bucket_versioning", **versioning)
    gamepay("ingest", "-", "--table", "events", "-w", bucket, stdin=EVENTS)
    assert "old versions" in gamepay("forget", "a", "-w", bucket, code=3).message


def test_a_delta_table_in_a_bucket(gamepay, bucket):
    for player in ("old", "new"):
        rows = pl.DataFrame({"player_id": [player], "dt": "2025-03-01"}).to_arrow()
        write_deltalake("events", rows, mode="overwrite", partition_by="dt")
    fs, path = filesystem_of(bucket)
    fs.put("events", f"{path}/events", recursive=True)
    gamepay("ingest", f"{bucket}/events", "--map", "time=dt")
    assert Workspace("gamepay-workspace").tables.read("events")["player_id"].to_list() == ["new"]
