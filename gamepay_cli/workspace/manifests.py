"""Computed stages: what each was made from, whether it is still fresh, and its files."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from typing import IO, Any, Literal

import polars as pl

from gamepay_cli import __version__
from gamepay_cli.errors import StageError
from gamepay_cli.flags import flag
from gamepay_cli.results import jsonable
from gamepay_cli.settings import as_flags
from gamepay_cli.workspace import layout
from gamepay_cli.workspace.migrations import current_settings, current_summary
from gamepay_cli.workspace.storage import NewerFormatError, Storage, StoredFile
from gamepay_cli.workspace.transaction import Transaction

OFFERS_CHANGED = "made before a campaign that changed its labels, and still usable"


@dataclass(frozen=True)
class Recipe:
    """All that decides a stage's content. Its manifest is `{name}.json`."""

    name: str
    """Such as `snapshots/2025-03-01/graph`."""
    command: str
    """What the user types to make it."""
    settings: Mapping[str, Any]
    inputs: Mapping[str, str]
    """A fingerprint for each table or stage that it reads."""
    revision: int = 1
    """Of the code. A stage stored by a lower one is outdated: usable, but due to be rebuilt."""
    later_inputs: Mapping[str, str] = field(default_factory=dict)
    """Inputs that a later revision added. They stay out of the fingerprint, so that adding one
    makes no stored stage stale, and are handed on to the stages that follow."""
    offers: Mapping[str, str] = field(default_factory=dict)
    """A digest of the rounds that its labels allow for, handed on in the same way. A change leaves
    the stage outdated and not stale, so that making a list never takes its own scores away."""

    @property
    def fingerprint(self) -> str:
        text = json.dumps(jsonable([self.name, self.settings, self.inputs]), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Stored:
    """A stage as its manifest describes it. Its files are in the manifest's folder."""

    storage: Storage
    recipe: Recipe
    summary: dict[str, Any]
    files: dict[str, StoredFile]
    """By file name without the folder and `.parquet`."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """The recipe's settings with today's keys. The recipe keeps those of its fingerprint."""
        return current_settings(self.recipe.name, self.recipe.settings)

    def frame(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        with self.open(name) as handle:
            return pl.read_parquet(handle, columns=columns)

    def scan(self, name: str) -> pl.LazyFrame:
        with self.open(name) as handle:
            return pl.scan_parquet(handle)

    def check(self, name: str) -> None:
        with self.open(name):
            pass

    def open(self, name: str) -> AbstractContextManager[IO[bytes]]:
        remedy = _remedy(self.recipe.name, f"Make it again with `{self.recipe.command}`.")
        return self.storage.open_checked(self.files[name], remedy)


@dataclass(frozen=True)
class State:
    """Whether a stored stage is what its recipe would make now, and if not, why."""

    status: Literal["fresh", "outdated", "missing", "stale", "damaged"]
    why: str = ""
    stored: Stored | None = None

    @property
    def usable(self) -> Stored | None:
        """The stage, if it was made from today's settings and rows, by any revision."""
        return self.stored if self.status in ("fresh", "outdated") else None


_LARGE_FILE = 4 << 20
_RECIPE_KEYS = [declared.name for declared in fields(Recipe)][1:]


class Manifests:
    """Reads, checks and writes stages."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._whole: set[StoredFile] = set()
        """Large files that were written or checked by this command. A read checks them again."""

    def find(self, name: str) -> Stored | None:
        """A stage as it is stored, fresh or not."""
        remedy = _remedy(name, "Run the command that made it again.")
        manifest = self._storage.read_json(layout.manifest(name), remedy)
        if manifest is None:
            if layout.is_record(name) and self._storage.exists(layout.record_rows(name)):
                place = self._storage.locate(layout.manifest(name))
                raise StageError(f"{place} is missing. {remedy}")
            return None
        recipe = Recipe(name, **{key: manifest[key] for key in _RECIPE_KEYS if key in manifest})
        files = {key: StoredFile(**entry) for key, entry in manifest["files"].items()}
        summary = current_summary(name, manifest["summary"], recipe.settings)
        return Stored(self._storage, recipe, summary, files)

    def undamaged(self, name: str) -> Stored | None:
        """As `find`, but a damaged manifest counts as none."""
        try:
            return self.find(name)
        except NewerFormatError:
            raise
        except StageError:
            return None

    def state(self, recipe: Recipe, check_files: bool = True) -> State:
        """Whether what is stored is what the recipe would make now."""
        try:
            stored = self.find(recipe.name)
            if stored is None:
                return State("missing")
            if why := _difference(stored.recipe, recipe):
                return State("stale", why, stored)
            for name, file in stored.files.items() if check_files else ():
                if not (file in self._whole or self._storage.vouches_for(file)):
                    stored.check(name)
                    self._trust([file])
        except NewerFormatError:
            raise
        except StageError as damage:
            return State("damaged", str(damage))
        if stored.recipe.revision < recipe.revision:
            return State("outdated", "made by an earlier gamepay, and still usable", stored)
        if stored.recipe.offers != recipe.offers:
            return State("outdated", OFFERS_CHANGED, stored)
        return State("fresh", stored=stored)

    def require(self, recipe: Recipe) -> Stored:
        """A usable stage, or an error that says how to make it. Files are checked when read."""
        state = self.state(recipe, check_files=False)
        if state.usable:
            return state.usable
        if state.status == "damaged":
            raise StageError(f"{state.why} Here that is `{recipe.command}`.")
        why = f" ({state.why})" if state.why else ""
        question = as_flags(
            {k: v for k, v in recipe.settings.items() if k in ("target", "newcomers")}
        )
        raise StageError(
            f"{self._storage.locate(recipe.name)} is {state.status}{why}. "
            f"Run `{recipe.command}` first, or `gamepay run{question}` for the whole chain."
        )

    def save(
        self,
        changes: Transaction,
        recipe: Recipe,
        summary: object,
        contents: Mapping[str, pl.DataFrame | bytes | StoredFile],
    ) -> Stored:
        """Put a stage in the place of its earlier version.

        A frame is stored as `{key}.parquet` and bytes as `{key}`; a stored file is already staged.
        """
        self.remove(changes, recipe.name)
        files = {}
        for key, content in contents.items():
            if isinstance(content, pl.DataFrame):
                files[key] = changes.write_frame(
                    layout.beside(recipe.name, f"{key}.parquet"), content
                )
            elif isinstance(content, bytes):
                files[key] = changes.write_bytes(layout.beside(recipe.name, key), content)
            else:
                files[key] = changes.adopt(content)
        manifest = jsonable(
            {
                "gamepay": __version__,
                **{key: getattr(recipe, key) for key in _RECIPE_KEYS},
                "summary": summary,
                "files": files,
            }
        )
        changes.write_json(layout.manifest(recipe.name), manifest)
        self._trust(files.values())
        return Stored(self._storage, recipe, manifest["summary"], files)

    def remove(self, changes: Transaction, name: str) -> None:
        """Remove a stage's manifest and the files that it lists."""
        stored = self.undamaged(name)
        for file in stored.files.values() if stored else ():
            changes.remove(file.name)
        changes.remove(layout.manifest(name))

    def _trust(self, files: Iterable[StoredFile]) -> None:
        self._whole.update(file for file in files if file.size >= _LARGE_FILE)


def _remedy(stage: str, rebuilding: str) -> str:
    restoring = "Nothing can rebuild it. Restore its folder from a backup, or delete that folder."
    return restoring if layout.is_record(stage) else rebuilding


def _difference(old: Recipe, new: Recipe) -> str:
    """Why a stage is stale, or nothing. An earlier revision answers only for what it read."""
    settings = jsonable(new.settings)
    changes = [
        f"{flag(name)} was {_spoken(old.settings.get(name))}, now {_spoken(settings.get(name))}"
        for name in {**settings, **old.settings}
        if old.settings.get(name) != settings.get(name)
    ]
    unread = new.later_inputs.keys() - old.later_inputs if old.revision < new.revision else ()
    had, has = ({**recipe.inputs, **recipe.later_inputs} for recipe in (old, new))
    inputs = [name for name in sorted({*had, *has} - {*unread}) if had.get(name) != has.get(name)]
    inputs = [name for name in inputs if name not in new.later_inputs] or inputs
    return "; ".join(changes) or (f"{', '.join(inputs)} changed" if inputs else "")


def _spoken(value: Any) -> str:
    return "not set" if value in (None, []) else str(value)
