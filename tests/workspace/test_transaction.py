"""A commit appears whole or not at all, whenever it is cut off."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from gamepay_cli.errors import StageError
from gamepay_cli.workspace.storage import Storage
from gamepay_cli.workspace.transaction import JOURNAL, View, recover, transaction
from tests.conftest import ROOT
from tests.workspace import faults

OLD = {"a/kept": b"1", "a/changed": b"old", "b/c/gone": b"2", "b/again": b"old"}
NEW = {"a/kept": b"1", "a/changed": b"new", "b/again": b"new", "d/e/added": b"3"}


def old_storage(folder):
    storage = Storage(str(folder))
    for name, data in OLD.items():
        storage.write_bytes(name, data)
    return storage


def change(storage):
    with transaction(storage) as changes:
        changes.remove("b")
        for name in ("a/changed", "b/again", "d/e/added"):
            changes.write_bytes(name, NEW[name])
        changes.staging.write_bytes("scratch", b"never adopted")


def stored(storage, folders=("",)):
    return {name: storage.read_bytes(name) for top in folders for name in storage.files(top)}


def check_is_whole_and_recovers(folder):
    """Returns whether the change was made."""
    view, storage = View(str(folder)), Storage(str(folder))
    seen = stored(view, "abd")
    assert seen in (OLD, NEW)
    assert view.children("b") == (["again"] if seen == NEW else ["again", "c"])
    assert (view.exists("d/e"), view.exists("b/c/gone")) == (seen == NEW, seen == OLD)
    recover(storage)
    assert stored(storage) == seen
    change(storage)
    assert stored(storage) == NEW
    return seen == NEW


def kill_everywhere(base):
    """Leave a folder for each change at which a commit can die, and its recovery after it."""

    def is_killed(number, action, folder):
        if not os.fork():
            with faults.at_change(number, faults.kill):
                action(Storage(str(folder)))
            os._exit(0)
        return os.WIFSIGNALED(os.wait()[1])

    for first in itertools.count(1):
        folder = Path(base, f"{first:03}")
        old_storage(folder)
        if not is_killed(first, change, folder):
            return
        for second in (2, 5, 9) if (folder / JOURNAL).exists() else ():
            is_killed(second, recover, shutil.copytree(folder, f"{folder}-{second}"))


@pytest.mark.slow
def test_killed_at_every_change_and_again_while_recovering(tmp_path):
    script = f"from {__name__} import kill_everywhere; kill_everywhere({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    made = [check_is_whole_and_recovers(folder) for folder in sorted(tmp_path.iterdir())]
    assert made == sorted(made)
    assert min(made.count(False), made.count(True)) > 10


def test_out_of_disk_at_every_change(tmp_path):
    counted = old_storage(tmp_path / "counted")
    made = []
    for number in range(1, faults.changes_made_by(lambda: change(counted)) + 1):
        storage = old_storage(tmp_path / str(number))
        with faults.at_change(number, faults.fill_disk), suppress(OSError):
            change(storage)
        made.append(check_is_whole_and_recovers(storage.address))
    assert set(made) == {False, True}


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux")
def test_each_step_of_a_commit_reaches_the_disk_before_the_next(tmp_path, monkeypatch):
    storage, steps = old_storage(tmp_path), []

    def noted(verb, function, name_of):
        def call(*arguments, **named):
            name = os.path.relpath(name_of(*arguments), tmp_path)
            steps.append(f"{verb} {re.sub(r'.staging/[^/]+', 'staged', name)}")
            function(*arguments, **named)

        monkeypatch.setattr(os, function.__name__, call)

    noted("flush", os.fsync, lambda descriptor: Path(f"/proc/self/fd/{descriptor}").readlink())
    noted("move", os.replace, lambda _, target: target)
    noted("remove", os.unlink, str)
    change(storage)
    marks = [f"move {JOURNAL}", "move a/changed", "remove b/c/gone", f"remove {JOURNAL}"]
    published, moved, removed, ended = map(steps.index, marks)
    staged = ["a/changed", "b/again", "d/e/added", JOURNAL, "a", "b", "d", "d/e"]
    assert {f"flush staged/{name}" for name in staged} <= set(steps[:published])
    assert "flush ." in steps[published:moved]
    assert "move d" in steps[published:removed]
    assert {f"flush {name}" for name in (".", "a", "b")} == set(steps[removed + 1 : ended])
    assert steps[ended + 1] == "flush ."


def test_a_new_folder_brings_no_file_that_was_not_adopted(tmp_path):
    storage = Storage(str(tmp_path))
    with transaction(storage) as changes:
        for name in ("a/b/kept", "a/c/kept"):
            changes.write_bytes(name, b"new")
        changes.staging.write_bytes("a/b/unwanted", b"new")
    assert storage.files("") == ["a/b/kept", "a/c/kept"]


def test_a_failed_block_leaves_no_trace(tmp_path):
    storage = old_storage(tmp_path)
    with pytest.raises(ZeroDivisionError), transaction(storage) as changes:
        changes.remove("a")
        changes.write_bytes("a/changed", b"new")
        raise ZeroDivisionError
    assert stored(storage) == OLD
    assert storage.children("") == ["a", "b"]


def test_a_staged_file_that_vanishes_stops_the_commit(tmp_path):
    storage = old_storage(tmp_path)
    with pytest.raises(StageError, match="vanished"), transaction(storage) as changes:
        changes.remove("b")
        changes.write_bytes("a/changed", b"new")
        changes.staging.remove("a/changed")
    assert stored(storage) == OLD


def test_a_damaged_journal_is_named_and_not_followed(tmp_path):
    storage = old_storage(tmp_path)
    storage.write_json(JOURNAL, {"folder": ".staging/x", "moves": [], "removals": ["b/again"]})
    journal = json.loads(storage.read_bytes(JOURNAL)) | {"removals": ["a/kept"]}
    storage.write_bytes(JOURNAL, json.dumps(journal).encode())
    with pytest.raises(StageError, match=r"journal\.json is damaged"):
        recover(storage)
    assert stored(storage, "ab") == OLD
