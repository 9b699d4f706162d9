"""A real Dask cluster and a real S3 server, each in processes of its own on 127.0.0.1."""

import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.conftest import ROOT

HOST = "127.0.0.1"
SECRETS = {"AWS_ACCESS_KEY_ID": "dummy-key-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
_LOCAL_ONLY = ("--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0")


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def unanswered_port():
    """A port that is ours, so that nobody else answers there, and on which we do not listen."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield held.getsockname()[1]


def wait_until(is_ready, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def started(program, *arguments, folder, first_path=ROOT):
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    paths = os.pathsep.join(map(str, [first_path, ROOT]))
    environment = os.environ | {"PYTHONPATH": paths, "DASK_TEMPORARY_DIRECTORY": str(folder)}
    with (folder / f"{program}-{uuid.uuid4().hex[:6]}.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Cluster(ExitStack):
    """A scheduler with no workers yet. Leaving the block stops every process."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._port = folder, free_port()
        self.address = f"tcp://{HOST}:{self._port}"

    def __enter__(self):
        from distributed import Client

        with ExitStack() as starting:
            arguments = "scheduler", "--port", self._port, *_LOCAL_ONLY
            self.scheduler = starting.enter_context(
                started("dask", *arguments, folder=self._folder)
            )
            wait_until(lambda: is_listening(self._port))
            self.client = Client(self.address, set_as_default=False)
            starting.callback(self.client.close, timeout=5)
            self.push(starting.pop_all())
        return self

    def add_worker(self, first_path=ROOT):
        count = len(self.client.nthreads())
        arguments = "worker", self.address, "--no-nanny", "--nthreads", 1, *_LOCAL_ONLY
        worker = self.enter_context(
            started("dask", *arguments, folder=self._folder, first_path=first_path)
        )
        wait_until(lambda: len(self.client.nthreads()) > count)
        return worker


def point_s3_at(port, patch):
    """Set the environment so that S3 clients ask this port, and nothing else."""
    settings = SECRETS | {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "NO_PROXY": HOST,
    }
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in settings.items():
        patch.setenv(name, value)


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("s3")
    with pytest.MonkeyPatch.context() as patch:
        point_s3_at(port, patch)
        with started("moto_server", "-H", HOST, "-p", port, folder=folder):
            wait_until(lambda: is_listening(port))
            yield


@pytest.fixture
def bucket(s3_server):
    """The address of a new, empty bucket."""
    from gamepay_cli.workspace.s3 import connect

    name = uuid.uuid4().hex
    connect().call_s3("create_bucket", Bucket=name)
    return f"s3://{name}"
