"""Kernels compile once wherever they can be kept, and again when their code has changed."""

import importlib.util
import os
import shutil
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import numba
import numpy as np
import pytest

from gamepay_cli.compiled import cache
from gamepay_cli.compiled.jit import in_parallel, kernel, meanwhile
from gamepay_cli.compiled.sorting import sort_first
from gamepay_cli.progress import shown_by
from tests.conftest import ROOT
from tests.workspace.faults import fill_disk, obey_permissions, read_only

PART = """
from gamepay_cli.compiled.jit import inlined

@inlined
def shifted(x):
    return x + {}
"""
SOURCE = """
from gamepay_cli.compiled.jit import kernel
from shifting import shifted

@kernel
def scaled(x):
    return shifted({} * x)
"""
READ_ONLY_SCRIPT = """
from gamepay_cli.graph.csr import Graph
from gamepay_cli.models import propagation
print(propagation.propagate(Graph([0, 1, 2], [1, 0], [1, 1]), [0, 4], 0.25, 1))
print(len(propagation._round.stats.cache_hits), propagation.__file__)
"""


@pytest.fixture
def run_anew(tmp_path, monkeypatch):
    """Import a kernel as a new process would. Gives its result and whether it was cached."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(cache, "_writable_root", lambda: tmp_path)

    def run(factor=2, shift=0):
        cache._undamaged.cache_clear()
        for name, text in ("shifting", PART.format(shift)), ("scaling", SOURCE.format(factor)):
            (tmp_path / f"{name}.py").write_text(text)
            spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
            module = importlib.util.module_from_spec(spec)
            monkeypatch.setitem(sys.modules, name, module)
            spec.loader.exec_module(module)
        return module.scaled(21), bool(module.scaled.stats.cache_hits)

    return run


def test_a_kernel_is_compiled_again_after_an_upgrade(run_anew, monkeypatch):
    assert [run_anew(), run_anew()] == [(42, False), (42, True)]
    monkeypatch.setattr(cache, "__version__", "99.0")
    assert [run_anew(), run_anew()] == [(42, False), (42, True)]


def test_a_kernel_is_compiled_again_when_a_part_in_another_file_changes(run_anew):
    assert [run_anew(2, 0), run_anew(2, 1)] == [(42, False), (43, False)]


def test_the_folder_of_the_users_own_numba_code_is_left_alone(run_anew):
    before = numba.config.CACHE_DIR
    run_anew()
    assert before == numba.config.CACHE_DIR


def test_a_full_disk_does_not_bring_old_code_back(run_anew, monkeypatch):
    run_anew(2)
    with monkeypatch.context() as patch:
        patch.setattr("numba.core.caching.IndexDataCacheFile._save_data", lambda *_: fill_disk())
        with pytest.raises(OSError, match="space"):
            run_anew(10)
    assert run_anew(10) == (210, False)


DAMAGES = {
    "emptied": lambda _: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "with a hole": lambda data: data[:100] + bytes(len(data) - 200) + data[-100:],
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again_and_then_kept(run_anew, tmp_path, damage, suffix):
    run_anew()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert [run_anew(), run_anew()] == [(42, False), (42, True)]


def test_damage_that_cannot_be_removed_is_named_and_passed_by(run_anew, tmp_path, caplog):
    run_anew()
    (file,) = tmp_path.rglob("*.nbi")
    file.unlink()
    file.mkdir()
    assert run_anew() == (42, False)
    assert f"until {file.parents[1]}, which is damaged, is deleted" in caplog.text


def test_compiling_is_a_step_on_any_thread_and_loading_is_not(run_anew):
    labels = []
    with shown_by(lambda label, _: nullcontext(labels.append(label))):
        for _ in range(2):
            in_parallel(lambda start, _: start or run_anew(), 2, 2)
    assert labels == ["Compiling, on first use only"]


@pytest.mark.slow
def test_a_read_only_install_with_no_home_keeps_kernels_in_a_private_folder(tmp_path):
    install, temporary = tmp_path / "install", tmp_path / "tmp"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "gamepay_cli", install / "gamepay_cli", ignore=caches)
    temporary.mkdir()
    environment = {"HOME": str(install / "no-home"), "TMPDIR": str(temporary)}

    def was_cached():
        command = [sys.executable, "-c", READ_ONLY_SCRIPT]
        options = {"env": environment, "cwd": install, "preexec_fn": obey_permissions}
        scores, facts = subprocess.check_output(command, text=True, **options).splitlines()
        hits, file = facts.split(" ", 1)
        assert scores == "[1. 3.]"
        assert Path(file).is_relative_to(install)
        return hits == "1"

    with read_only(install):
        assert [was_cached(), was_cached()] == [False, True]
        (temporary / f"gamepay-kernels-{os.getuid()}").chmod(0o777)
        assert not was_cached()


@pytest.mark.parametrize("size", [0, 1, 40_000, 10**7 + 1])
def test_ranges_cover_everything_and_ignore_the_thread_count(monkeypatch, size):
    found = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(in_parallel(lambda *bounds: bounds, size))
    starts, stops = zip(*found[0], strict=True)
    assert found[0] == found[1]
    assert (*starts, size) == (0, *stops)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_task_goes_on_meanwhile_only_if_there_is_a_thread_for_it(monkeypatch, threads):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
    assert (meanwhile(threading.get_ident)() != threading.get_ident()) == (threads > 1)
    with pytest.raises(ZeroDivisionError):
        meanwhile(lambda: 1 / 0)()


@kernel
def sort_in_a_kernel(numbers, count):
    sort_first(numbers, count)


@pytest.mark.parametrize("highest", [2, 2**32])
def test_the_network_sorts_any_count_of_numbers(highest):
    random = np.random.default_rng(0)
    for count in [*range(300), 1023, 1025, 70_001]:
        numbers = random.integers(0, highest, count + 20, np.uint32)
        expected = [*np.sort(numbers[:count]), *[2**32 - 1] * 16, *numbers[-4:]]
        sort_in_a_kernel(numbers, count)
        assert numbers.tolist() == expected
