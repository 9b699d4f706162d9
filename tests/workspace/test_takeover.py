"""A run on S3 stands still at one request, and sends it after another run has taken over."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

pytest.importorskip("s3fs")

from botocore.exceptions import ClientError
from s3fs import S3FileSystem

from gamepay_cli.commands.main import main
from gamepay_cli.errors import BusyError
from gamepay_cli.workspace import lock, s3
from gamepay_cli.workspace.exports import whole_file
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.workspace import Workspace, writing
from tests.workspace import test_transaction as commits

EVENTS = b"player_id,time\nu1234,2025-03-01\nb,2025-03-02\n"
CHANGES = ("put_object", "copy_object", "delete_object", "delete_objects")


@pytest.fixture(autouse=True)
def lapsing_lease(monkeypatch):
    """No lease renews itself, a rival takes over at once, and every change asks S3 first."""
    monkeypatch.setattr(lock.Lease, "_keep_renewing", lambda self: None)
    monkeypatch.setattr(lock, "TERM_SECONDS", 0)
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0)
    monkeypatch.setattr("gamepay_cli.workspace.storage._REQUESTS_AT_ONCE", 1)


@contextmanager
def standing_still(run, is_held):
    """Runs the block while `run` waits to send the first request for which `is_held` is true.

    Yields the future of `run`, or None if it ended without such a request.
    """
    request, reached, resume = s3._S3._call_s3, threading.Event(), threading.Event()

    async def held(self, method, *arguments, **named):
        if not reached.is_set() and is_held(method, named.get("Key", "")):
            reached.set()
            await asyncio.to_thread(resume.wait)
        return await request(self, method, *arguments, **named)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(s3._S3, "_call_s3", held)
        patch.setattr(s3._S3, "call_s3", s3.sync_wrapper(held))
        future = pool.submit(run)
        future.add_done_callback(lambda _: reached.set())
        reached.wait()
        try:
            yield None if future.done() else future
        finally:
            resume.set()


def everything(address):
    storage = Storage(address)
    return {name: storage.read_bytes(name) for name in storage.files("")}


@pytest.mark.slow
def test_no_late_request_changes_anything(bucket):
    """The successor writes the old bytes again under the old names, so their ETags are equal."""
    for number in itertools.count():
        address, seen = f"{bucket}/{number}", itertools.count()
        commits.old_storage(address)

        def first(address=address):
            with writing(address) as workspace:
                commits.change(workspace.storage)

        def is_held(method, key, seen=seen, number=number):
            is_change = method in CHANGES and not (key.endswith(".lock") and method == "put_object")
            return is_change and next(seen) == number

        with standing_still(first, is_held) as sleeper:
            if not sleeper:
                break
            successor = writing(address)
            workspace = successor.__enter__()
            assert commits.stored(workspace.storage, "abd") in (commits.OLD, commits.NEW)
            with workspace.transaction() as changes:
                for name, data in commits.OLD.items():
                    changes.write_bytes(name, data)
            before = everything(address)
        with suppress(BusyError):
            sleeper.result()
        assert everything(address) == before
        successor.__exit__(None, None, None)
    assert number > 15


@pytest.mark.parametrize(
    ("method", "key"),
    [("delete_object", "w/tables/"), ("copy_object", "w/tables/"), ("put_object", "/tables/")],
)
def test_a_load_that_is_taken_over_exits_75_and_leaves_nothing(gamepay, bucket, method, key):
    storage, place = Storage(bucket), ("-w", f"{bucket}/w")
    load = "ingest", f"{bucket}/events.csv", *place, "--reload", "replace"
    storage.write_bytes("events.csv", EVENTS)
    gamepay(*load)
    storage.write_bytes("events.csv", EVENTS.replace(b"03-0", b"04-0"))

    def first():
        with pytest.raises(SystemExit) as ended:
            main(list(load))
        return ended.value.code

    with standing_still(first, lambda *request: request[0] == method and key in request[1]) as late:
        storage.write_bytes("events.csv", EVENTS)
        gamepay(*load)
        gamepay("forget", "u1234", *place)
        before = everything(bucket)
    assert late.result() == 75
    assert everything(bucket) == before


def test_a_late_list_does_not_replace_a_newer_one(bucket):
    with (
        pytest.raises(BusyError),
        whole_file(f"{bucket}/offers.csv", "csv", Workspace(bucket)) as stream,
    ):
        stream.write(b"old")
        Storage(bucket).write_bytes("offers.csv", b"new")
    assert everything(bucket) == {"offers.csv": b"new"}


def test_the_upload_of_a_killed_load_is_aborted_and_no_other(gamepay, bucket):
    gamepay("ingest", "-", "--table", "events", "-w", f"{bucket}/w", stdin=EVENTS)
    fs, name = s3.connect(), bucket.removeprefix("s3://")
    for key in ("w/.staging/dead/piped-0", "w/other"):
        upload = fs.call_s3("create_multipart_upload", Bucket=name, Key=key)["UploadId"]
        fs.call_s3("upload_part", Bucket=name, Key=key, UploadId=upload, PartNumber=1, Body=EVENTS)
    gamepay("forget", "u1234", "-w", f"{bucket}/w")
    assert [upload["Key"] for upload in fs.list_multipart_uploads(name)] == ["w/other"]


@pytest.mark.parametrize(
    ("refused", "code"),
    [("put_object", "ConditionalRequestConflict"), ("delete_object", "NotImplemented")],
)
def test_a_refused_condition_is_asked_again_and_costs_no_lease(bucket, monkeypatch, refused, code):
    request, puts = S3FileSystem._call_s3, itertools.count(1)

    async def conflicting(self, method, *arguments, **named):
        if method == refused and "IfMatch" in named and next(puts) == 1:
            cause = ClientError({"Error": {"Code": code}}, method)
            raise OSError from cause
        return await request(self, method, *arguments, **named)

    monkeypatch.setattr(S3FileSystem, "_call_s3", conflicting)
    with writing(bucket) as workspace, workspace.transaction() as changes:
        changes.write_bytes("kept", b"1")
    assert everything(bucket) == {"kept": b"1"}
    assert next(puts) > 2
