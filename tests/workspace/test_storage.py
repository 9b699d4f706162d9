"""Addresses, files and checksums."""

import io
import json
import pickle
from pathlib import Path

import polars as pl
import pytest

from gamepay_cli.errors import StageError, UsageError
from gamepay_cli.workspace.storage import NewerFormatError, Storage
from tests.workspace import faults


@pytest.fixture(params=["plain", "x[1] é*::y"])
def storage(request, tmp_path):
    return Storage(str(tmp_path / request.param))


def test_lists_moves_and_removes(storage):
    assert (storage.files("a"), storage.children("a"), storage.exists("a")) == ([], [], False)
    for name in ("a/b/1", "a/2", "ab/3"):
        storage.write_bytes(name, name.encode())
    assert storage.files("a") == ["a/2", "a/b/1"]
    assert storage.children("a") == ["2", "b"]
    storage.move("a/2", "ab/3")
    storage.remove("a/b")
    assert storage.children("") == ["ab"]
    assert storage.read_bytes("ab/3") == b"a/2"


def test_a_large_frame_goes_straight_to_its_file_and_a_full_disk_is_named(storage, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _data):
            faults.fill_disk()

    frame = pl.DataFrame({"n": range(100_000)})
    held = storage.write_frame("a", frame)
    monkeypatch.setattr("gamepay_cli.workspace.storage._LARGE_CELLS", 0)
    assert storage.write_frame("a", frame) == held
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: Full())
        with pytest.raises(OSError, match=r"No space left on device: .*/a'"):
            storage.write_frame("a", frame.reverse())
    assert storage.is_whole(held)


def test_a_second_write_that_is_cut_off_leaves_the_first(storage):
    file = storage.write_bytes("part", b"whole content")
    with faults.at_change(2, faults.fill_disk), pytest.raises(OSError, match="No space") as caught:
        storage.write_bytes("part", b"whole content")
    assert caught.value.filename == storage.locate("part")
    assert storage.files("") == ["part"]
    assert storage.read_checked(file, "") == b"whole content"


@pytest.mark.parametrize("content", [b"", b"abd", b"abcd", None])
def test_a_changed_file_is_named(storage, content):
    file = storage.write_bytes("part", b"abc")
    storage.remove("part")
    if content is not None:
        storage.write_bytes("part", content)
    with pytest.raises(StageError, match=r"/part is damaged or missing\. Mend it\."):
        storage.read_checked(file, "Mend it.")


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: text[:-9],
        lambda text: b"\xff" * 20,
        lambda text: b"[1]",
        lambda text: b"{}",
        lambda text: text.replace(b"0.5", b"0.6"),
        lambda text: text.replace(b"0.5", b"NaN"),
        lambda text: text.replace(b'version": ', b'version": "2", "was": '),
    ],
)
def test_a_damaged_manifest_is_named(tmp_path, damage):
    storage = Storage(str(tmp_path))
    assert storage.read_json("m.json", "") is None
    storage.write_json("m.json", {"auc": 0.5})
    assert storage.read_json("m.json", "") == {"auc": 0.5}
    storage.write_bytes("m.json", damage(storage.read_bytes("m.json")))
    with pytest.raises(StageError, match=r"m\.json is damaged\. Mend it\."):
        storage.read_json("m.json", "Mend it.")


def test_a_newer_manifest_asks_for_an_upgrade(storage):
    storage.write_bytes("m.json", json.dumps({"format_version": 99}).encode())
    with pytest.raises(NewerFormatError, match=r"newer format 99.*Upgrade"):
        storage.read_json("m.json", "")


def test_a_pickled_storage_means_the_same_place_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Storage("here").write_bytes("part", b"1")
    pickled = pickle.dumps(Storage("here"))
    monkeypatch.chdir("/")
    assert pickle.loads(pickled).read_bytes("part") == b"1"


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Storage("~/games").address == str(tmp_path / "games")


@pytest.mark.parametrize(
    "address",
    [
        "s3://KEY:hush@bucket/w",
        "s3://KEY:hush/hush@bucket/w",
        "s3://hush@bucket",
        "s3://bucket/w?X-Amz-Signature=hush",
        "ftp://user:hush@127.0.0.1/w",
        "s3://",
    ],
)
def test_a_doubtful_address_is_refused_without_repeating_it(address):
    with pytest.raises(UsageError, match="s3://BUCKET/KEY") as caught:
        Storage(address)
    assert "hush" not in str(caught.value)


def test_a_large_file_is_checked_to_its_end_before_it_is_opened(storage):
    content = bytes(3 << 20)
    file = storage.write_bytes("part", content)
    with storage.open_checked(file, "") as handle:
        assert handle.read() == content
    storage.write_bytes("part", content[1:] + b"x")
    with pytest.raises(StageError, match="damaged"), storage.open_checked(file, ""):
        pass
