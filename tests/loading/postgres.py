"""A real Postgres on 127.0.0.1, with its data in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.execution.servers import HOST, free_port, wait_until

PASSWORD = "dummy-p4ss"
MISSING = "Postgres is not installed. On Debian: apt-get install postgresql"


def programs():
    """The folder of Postgres' programs, or None."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).resolve().parent for path in found if path), None)


def psql(address, *commands):
    words = [word for command in commands for word in ("-c", command)]
    command = [programs() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", address, *words]
    return subprocess.check_output(command, text=True).strip()


@contextmanager
def running_postgres():
    """Yields the address of its database `postgres`."""
    with tempfile.TemporaryDirectory() as folder:
        how = {"cwd": folder, "stdout": subprocess.DEVNULL}
        Path(folder, "password").write_text(PASSWORD)
        if os.getuid() == 0:  # Postgres refuses to run as root.
            how["user"] = "nobody"
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "nobody")
        flags = "-U studio -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([programs() / "initdb", "data", *flags.split()], check=True, **how)
        place = ["-h", HOST, "-p", str(port := free_port())]
        server = subprocess.Popen(
            [programs() / "postgres", "-D", "data", *place, "-F", "-k", ""],
            stderr=subprocess.DEVNULL,
            **how,
        )
        try:
            ask = [programs() / "pg_isready", "-q", *place]
            wait_until(lambda: server.poll() is not None or subprocess.call(ask) == 0)
            assert server.poll() is None, "Postgres did not start."
            yield f"postgresql://studio:{PASSWORD}@{HOST}:{port}/postgres"
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


@pytest.fixture(scope="session")
def server():
    if not programs():
        pytest.skip(MISSING)
    with running_postgres() as address:
        yield address
