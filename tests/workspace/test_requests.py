"""How many requests a workspace in S3 takes, and that its bundles never change an answer."""

from datetime import date, timedelta

import pytest

pytest.importorskip("s3fs")

from s3fs import S3FileSystem

from gamepay_cli import api
from gamepay_cli.workspace import bundles
from gamepay_cli.workspace.storage import Storage


@pytest.fixture
def requests(gamepay, monkeypatch):
    """`requests(*command)` runs it, and counts what it asks of the server besides its lease."""
    made, request = [], S3FileSystem._call_s3

    async def counted(self, method, *arguments, **named):
        made.extend([] if named.get("Key", "").endswith(".lock") else [method])
        return await request(self, method, *arguments, **named)

    def run(*command):
        made.clear()
        gamepay(*command)
        return len(made)

    monkeypatch.setattr(S3FileSystem, "_call_s3", counted)
    return run


def export(folder, days):
    """Writes two files for each of some days, counted from the end. Returns the flags to load."""
    storage = Storage(f"{folder}/in")
    for day in (date(2025, 3, 1) + timedelta(number) for number in days):
        events = "".join(f"player-{n},{day}\n" for n in range(5))
        storage.write_bytes(f"{day}/events.csv", f"player_id,time\n{events}".encode())
        payments = f"player_id,time,transaction_id\nplayer-{day.day % 5},{day},t{day}\n"
        storage.write_bytes(f"{day}/payments.csv", payments.encode())
    return storage.address, "-w", f"{folder}/w"


def test_requests_do_not_grow_with_the_days_stored(requests, bucket):
    counts = {}
    for days in (8, 24):
        _, *place = flags = export(folder := f"{bucket}/{days}", range(-days, 0))
        stages = [(x, *place, "--window", 4, "--horizon", 2) for x in ("build-graph", "features")]
        first, *_ = (requests(*command) for command in [("ingest", *flags), *stages])
        export(folder, [0])
        night = sum(requests(*command) for command in [("ingest", *flags), *stages])
        counts[days] = first, night, requests("status", *place)
    assert counts[24][1:] == counts[8][1:]
    assert counts[24][2] <= 50
    assert counts[24][0] <= 6 * 2 * 24


@pytest.fixture
def stored(gamepay, bucket):
    gamepay("ingest", *export(bucket, range(3)))
    return Storage(f"{bucket}/w")


@pytest.mark.parametrize("is_large", [False, True])
def test_a_bundle_hides_no_damage(gamepay, request, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(bundles, "SMALL_BYTES", 0)
    stored = request.getfixturevalue("stored")
    changed, gone, _ = stored.files("tables/events")
    stored.write_bytes(changed, stored.read_bytes(changed).replace(b"PAR1", b"PAR2"))
    stored.remove(gone)
    for _ in range(2):
        found = gamepay("status", "-w", stored.address, "--json").json["damaged"]
        assert {entry["name"] for entry in found} == {changed, gone}
        gamepay("prune", "-w", stored.address)


def test_a_damaged_bundle_is_passed_over(stored):
    rows = api.load_table("events", workspace=stored.address)
    for name in stored.files("bundles"):
        stored.write_bytes(name, stored.read_bytes(name)[:-9])
    assert api.load_table("events", workspace=stored.address).equals(rows)
    assert rows.height == 15


def test_forget_takes_the_bundles_with_its_own_commit(gamepay, stored, monkeypatch):
    assert stored.files("bundles")
    monkeypatch.setattr("gamepay_cli.workspace.workspace._renew_bundles", lambda _: None)
    gamepay("forget", "player-1", "-w", stored.address)
    assert stored.files("bundles") == []
