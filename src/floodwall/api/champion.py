"""Following the registry's pointer, so that each worker serves the current champion."""

import logging
from collections.abc import Callable

from floodwall.errors import InputError
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.registry import Registry

log = logging.getLogger("bentoml.floodwall")  # under BentoML's logger, which is the one that has a handler


class Follower:
    def __init__(self, registry: Registry, switched: Callable[[Bundle | None, Bundle], None]) -> None:
        self._registry, self._switched = registry, switched
        self._complaint = ""
        self.bundle = registry.newest_whole() or registry.champion()  # the second says what is wrong
        self.bundle.model.warm()
        self._announce(None)

    def _announce(self, old: Bundle | None) -> None:
        log.info("Serving model %s%s", self.bundle.version, " (trained on simulated data)" * self.bundle.simulated)
        self._switched(old, self.bundle)

    def refresh(self) -> None:
        """Switch if the pointer has moved to a bundle that loads. Requests under way keep the one they began with."""
        try:
            if self._registry.current() != self.bundle.version:
                fresh = self._registry.champion()
                fresh.model.warm()  # here, and not in the next request
                old, self.bundle = self.bundle, fresh
                self._announce(old)
            self._complaint = ""
        except (InputError, OSError) as error:
            if str(error) != self._complaint:
                log.error("Still serving model %s: %s", self.bundle.version, error)
            self._complaint = str(error)
