"""One decision tree."""

from pydantic import PositiveInt
from sklearn.tree import DecisionTreeClassifier

from floodwall.learning.detectors.shared.contract import Examples, Fitted
from floodwall.learning.detectors.shared.trees import TreeSettings, fitted_forest


class Settings(TreeSettings):
    min_leaf: PositiveInt = 20  # rows; with 1, every score is 0 or 1, and no threshold can be set between


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    model = DecisionTreeClassifier(min_samples_leaf=settings.min_leaf, random_state=seed)
    return fitted_forest(model.fit(examples.x, examples.attack.astype(int), examples.weight))
