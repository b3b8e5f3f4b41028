"""The champion, its history and any candidates: bundles in a BentoML model store, behind one pointer file."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from floodwall.runtime.bundle import MANIFEST, REFERENCE, Bundle
from floodwall.support.errors import CorruptBundleError, InputError
from floodwall.support.files import open_like_its_parent, read_json, sync, write_json
from floodwall.workspace.folder import Workspace

FORMAT = 1
NAME = "floodwall"


class Change(msgspec.Struct, frozen=True):
    time: str
    event: Literal["promotion", "rollback"]
    version: str
    before: str | None = msgspec.field(name="from", default=None)


class Pointer(msgspec.Struct):
    format: int
    line: list[str]  # the champions that a rollback can return to, oldest first, then the current one
    history: list[Change]


def _save_as_model(bundle: Bundle, reference: Path, folder: Path) -> None:
    """Copied into place, since BentoML itself saves only to the one store that a process starts with."""
    import bentoml

    model = bentoml.Model.create(
        f"{NAME}:{bundle.version}",
        labels={"detector": bundle.manifest.name, "simulated": str(bundle.simulated).lower()},
        metadata=bundle.manifest.lineage.summary,
        module="",
        api_version="v1",
        signatures={},
        context=bentoml.models.ModelContext("", {}),
    )
    bundle.save(Path(model.path))
    shutil.copyfile(reference, Path(model.path) / REFERENCE)
    model.flush()
    shutil.copytree(model.path, folder)
    (folder.parent / "latest").write_text(bundle.version)


@dataclass(frozen=True)
class Registry:
    home: Path  # a BENTOML_HOME

    @classmethod
    def of(cls, workspace: Workspace) -> Registry:
        return cls(workspace.root / "registry")

    @property
    def pointer(self) -> Path:
        return self.home / "champion.json"

    def folder(self, version: str) -> Path:
        return self.home / "models" / NAME / version

    def state(self) -> Pointer:
        if not self.pointer.exists():
            return Pointer(FORMAT, [], [])
        try:
            written = read_json(self.pointer)
            if written["format"] > FORMAT:
                raise InputError(
                    f"{self.pointer} has format {written['format']}, and this Floodwall reads up to {FORMAT}. "
                    "Upgrade it."
                )
            return msgspec.convert(written, Pointer)
        except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
            raise InputError(f"{self.pointer} is corrupt. Restore it, or delete it and run `floodwall run`.") from error

    def current(self) -> str | None:
        return next(reversed(self.state().line), None)

    def past_champions(self) -> list[str]:
        """Oldest first, the current one included."""
        return list(dict.fromkeys(change.version for change in self.state().history))

    def candidates(self) -> list[str]:
        """Stored, and never champion. Oldest first."""
        manifests = sorted(self.folder("").glob(f"*/{MANIFEST}"), key=lambda path: path.stat().st_mtime)
        known = {*self.past_champions(), *self.state().line}
        return [path.parent.name for path in manifests if path.parent.name not in known]

    def champion(self) -> Bundle:
        if version := self.current():
            return Bundle.open(self.folder(version))
        if candidates := self.candidates():
            raise InputError(f"There is no champion in {self.home} yet. Run `floodwall promote {candidates[-1]}`.")
        raise InputError(f"There is no champion in {self.home} yet. Train one with `floodwall run` or `dvc repro`.")

    def open(self, version: str | None) -> Bundle:
        """The model whose version begins so, or with None, the champion."""
        if version is None:
            return self.champion()
        found = [known for known in (*self.past_champions(), *self.candidates()) if known.startswith(version)]
        if len(found) != 1 or not version:
            raise InputError(
                f'{len(found) or "No"} models have a version like "{version}". `floodwall models` lists them.'
            )
        return Bundle.open(self.folder(found[0]))

    def whole(self, version: str) -> Bundle | None:
        with suppress(CorruptBundleError):
            return Bundle.open(self.folder(version))
        return None

    def newest_whole(self) -> Bundle | None:
        """The champion, or if that is corrupt, the latest earlier one that is not."""
        return next(filter(None, map(self.whole, reversed(self.state().line))), None)

    def was_rolled_back(self, bundle: Bundle) -> bool:
        """By behaviour, since the same model has another version in another format."""
        versions = [change.before for change in self.state().history if change.event == "rollback" and change.before]
        stored = filter(None, map(self.whole, versions))
        return bundle.version in versions or any(old.behaviour == bundle.behaviour for old in stored)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        self.home.mkdir(exist_ok=True)
        with FileLock(self.home / "champion.lock"):
            yield

    @contextmanager
    def _changing(self, event: Literal["promotion", "rollback"]) -> Iterator[list[str]]:
        with self._locked():
            state, before = self.state(), self.current()
            yield state.line
            now = datetime.now(UTC).isoformat(timespec="seconds")
            state.history.append(Change(now, event, state.line[-1], before))
            write_json(self.pointer, state)

    def store(self, bundle: Bundle, reference: Path) -> None:
        """Keep a bundle and its drift reference, without making it the champion."""
        folder = self.folder(bundle.version)
        with self._locked():
            if bundle.version in self.state().line and self.whole(bundle.version):
                return  # a whole champion is never put at risk
            shutil.rmtree(folder, ignore_errors=True)  # a killed run may have left half of it
            _save_as_model(bundle, reference, folder)
            open_like_its_parent(folder)
            for path in folder.iterdir():
                sync(path)  # before the pointer, so that a power cut cannot leave it dangling

    def promote(self, version: str) -> None:
        """Make a stored bundle the champion."""
        with self._changing("promotion") as line:
            Bundle.open(self.folder(version))
            (self.folder(version) / REFERENCE).stat()
            if line[-1:] != [version]:
                line.append(version)

    def rollback(self, vet: Callable[[Bundle], None] = lambda _: None) -> Bundle:
        """Make the previous champion current again, passing over any that is corrupt. `vet` may refuse by raising."""
        with self._changing("rollback") as line:
            while line[:-1]:
                line.pop()
                if bundle := self.whole(line[-1]):
                    vet(bundle)
                    return bundle
            raise InputError("There is no whole earlier champion to go back to. `floodwall models` shows the history.")
