"""A small made-up game, and a way to compare the workspaces that it gives."""

import hashlib

from gamepay_cli.workspace.storage import Storage
from tests.conftest import invoke

# With every choice fixed, training runs no search.
FLAGS = (
    *("--window", 3, "--horizon", 4, "--model", "lcfm", "--factors", 4, "--epochs", 3),
    *("--regularization", 0.01, "--learning-rate", 0.003),
)


def small_game(built_once):
    """A folder of `exports`, and the `workspace` that an undisturbed local run makes of them."""

    def build(folder):
        invoke("simulate", folder / "exports", "--players", 3000, "--days", 12, "--format", "csv")
        # These reach back two years, and a part for each of those days would slow every test.
        for table in ("players", "guilds", "friends"):
            (folder / f"exports/{table}.csv").unlink()
        invoke("run", folder / "exports", "-w", folder / "workspace", *FLAGS)

    return built_once("small-game", build)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def contents(address, folder=""):
    """A digest of each file, by name. Only the lock is left out."""
    storage = Storage(str(address))
    names = [name for name in storage.files(folder) if name != ".lock"]
    return {name: digest(storage.read_bytes(name)) for name in names}
