"""The champion and its history: bundles in a BentoML model store, behind one pointer file."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from floodwall.errors import CorruptBundleError, InputError
from floodwall.files import read_json, sync, write_json
from floodwall.runtime.bundle import FORMAT, REFERENCE, Bundle

NAME = "floodwall"


@dataclass(frozen=True)
class Registry:
    home: Path  # a BENTOML_HOME

    @property
    def pointer(self) -> Path:
        return self.home / "champion.json"

    def folder(self, version: str) -> Path:
        return self.home / "models" / NAME / version

    def state(self) -> dict[str, Any]:
        """`line` is the champions that a rollback can return to, oldest first, then the current one."""
        if not self.pointer.exists():
            return {"format": FORMAT, "line": [], "history": []}
        try:
            state = read_json(self.pointer)
            written, _, _ = int(state["format"]), list(state["line"]), list(state["history"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.pointer} is corrupt. Restore it, or delete it and run `floodwall run`.") from error
        if written > FORMAT:
            raise InputError(
                f"{self.pointer} has format {written}, and this Floodwall reads up to {FORMAT}. Upgrade it."
            )
        return state

    def current(self) -> str | None:
        return next(reversed(self.state()["line"]), None)

    def champion(self) -> Bundle:
        if (version := self.current()) is None:
            raise InputError(f"There is no champion in {self.home} yet. Train one with `floodwall run` or `dvc repro`.")
        return Bundle.open(self.folder(version))

    def _whole(self, version: str) -> Bundle | None:
        with suppress(CorruptBundleError):
            return Bundle.open(self.folder(version))
        return None

    def newest_whole(self) -> Bundle | None:
        """The champion, or if that is corrupt, the latest earlier one that is not."""
        return next(filter(None, map(self._whole, reversed(self.state()["line"]))), None)

    def has_whole_champion(self) -> bool:
        return bool((version := self.current()) and self._whole(version))

    def was_rolled_back(self, version: str) -> bool:
        return any(event.get("from") == version and event["event"] == "rollback" for event in self.state()["history"])

    @contextmanager
    def _changing(self, event: str) -> Iterator[list[str]]:
        from filelock import FileLock

        with FileLock(self.home / "champion.lock"):
            state = self.state()
            before = next(reversed(state["line"]), None)
            yield state["line"]
            now = datetime.now(UTC).isoformat(timespec="seconds")
            state["history"].append({"time": now, "event": event, "version": state["line"][-1], "from": before})
            write_json(self.pointer, state)

    def _store(self, bundle: Bundle, reference: Path) -> None:
        import bentoml
        from bentoml._internal.models import ModelStore  # the only way to name a store other than the global one

        # A killed run may have left half a folder, which nothing points to.
        shutil.rmtree(self.folder(bundle.version), ignore_errors=True)
        labels = {"detector": bundle.manifest["name"], "simulated": str(bundle.simulated).lower()}
        with bentoml.models.create(
            f"{NAME}:{bundle.version}",
            labels=labels,
            metadata=bundle.manifest["lineage"]["summary"],
            _model_store=ModelStore(self.home / "models"),
        ) as stored:
            bundle.save(Path(stored.path))
            shutil.copyfile(reference, Path(stored.path) / REFERENCE)
        for path in self.folder(bundle.version).iterdir():
            sync(path)  # before the pointer, so that a power cut cannot leave it dangling

    def promote(self, bundle: Bundle, reference: Path) -> None:
        with self._changing("promotion") as line:
            if bundle.version not in line or not self._whole(bundle.version):  # a whole one is never put at risk
                self._store(bundle, reference)
            Bundle.open(self.folder(bundle.version))
            if line[-1:] != [bundle.version]:
                line.append(bundle.version)

    def rollback(self) -> Bundle:
        """Make the previous champion current again, passing over any that is corrupt."""
        with self._changing("rollback") as line:
            while line[:-1]:
                line.pop()
                if bundle := self._whole(line[-1]):
                    return bundle
            raise InputError("There is no whole earlier champion to go back to. `floodwall models` shows the history.")
