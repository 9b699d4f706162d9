"""The local runner."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gamepay_cli.errors import GateError
from gamepay_cli.execution.runner import Runner, running
from tests.execution.servers import HOST, point_s3_at, unanswered_port
from tests.execution.tasks import square_below_five


def test_results_keep_their_order_and_the_earliest_failure_is_raised():
    with running() as runner:
        assert runner.map(square_below_five, iter([3, 1, 2]), "") == [9, 1, 4]
        with pytest.raises(GateError, match="5 is too large"):
            runner.map(square_below_five, range(50), "")


def test_after_a_failure_no_task_is_running_and_few_were_drawn():
    second_started, drawn, ended = threading.Event(), [], []

    def work(number):
        if number == 0:
            second_started.wait()
            raise GateError
        second_started.set()
        threading.Event().wait(0.1)
        ended.append(number)

    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(GateError):
            Runner(pool, 2).map(work, (drawn.append(n) or n for n in range(100)), "")
        assert 1 in ended
        assert drawn == [0, 1, 2]


@pytest.mark.parametrize(
    ("library", "importer"), [("distributed", "execution.cluster"), ("s3fs", "workspace.s3")]
)
def test_a_missing_extra_names_its_install_command(gamepay, monkeypatch, library, importer):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"gamepay_cli.{importer}", raising=False)
    with unanswered_port() as port:
        point_s3_at(port, monkeypatch)
        flags = ("-w", "s3://bucket") if library == "s3fs" else ("--scheduler", f"{HOST}:{port}")
        assert 'pip install ".[cluster]"' in gamepay("run", *flags, code=2).message
