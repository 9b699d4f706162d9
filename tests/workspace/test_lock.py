"""One writer at a time, among real processes."""

import subprocess
import sys

import pytest

HOLD = """
import sys
from gamepay_cli.workspace.workspace import writing
with writing("gamepay-workspace"):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def holder(gamepay, tiny_game):
    gamepay("ingest", tiny_game / "input")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD], **pipes) as process:
        assert process.stdout.readline() == b"held\n"
        yield process


def test_a_second_writer_exits_75_until_the_first_is_killed(gamepay, holder, tiny_game):
    assert "--wait" in gamepay("ingest", tiny_game / "input", code=75).message
    assert gamepay("status", "--json").json["tables"]["events"]["rows"] > 0
    holder.kill()
    holder.wait()
    gamepay("ingest", tiny_game / "input")


def test_wait_waits(holder, tiny_game):
    command = [sys.executable, "-m", "gamepay_cli", "ingest", tiny_game / "input", "--wait"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiter:
        assert "Another gamepay run" in waiter.stderr.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            waiter.wait(0.5)
        holder.stdin.close()
        assert waiter.wait() == 0
