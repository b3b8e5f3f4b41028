"""Who says whether a row is a flood."""

from collections.abc import Callable

from floodwall.detection.features import FEATURES, Features
from floodwall.detection.rule import by_rule
from floodwall.records.schema import Array
from floodwall.runtime.bundle import Bundle
from floodwall.runtime.model import Model

Judge = Callable[[Features], Array]  # a score for each row
THRESHOLD = 0.5


def by_model(model: Model) -> Judge:
    return lambda features: model.score(features.columns())


def judge_of(bundle: Bundle | None) -> Judge:
    """Its own incident model, if it has one that reads today's evidence, and otherwise the rule."""
    wanted = set(bundle.manifest.victim.features) if bundle else set()
    return by_model(bundle.victim_model) if bundle and wanted and wanted <= set(FEATURES) else by_rule
