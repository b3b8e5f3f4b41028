"""The random forest of Chehayeb et al."""

from typing import Literal

from pydantic import PositiveInt
from sklearn.ensemble import RandomForestClassifier

from floodwall.learning.detectors.shared.contract import Examples, Fitted
from floodwall.learning.detectors.shared.trees import TreeSettings, fitted_forest


class Settings(TreeSettings):
    trees: PositiveInt = 100
    rows_a_tree: PositiveInt | None = None  # each tree's bootstrap sample; null is as many as there are
    criterion: Literal["gini", "entropy"] = "gini"


def fit(examples: Examples, settings: Settings, seed: int) -> Fitted:
    # The paper's balanced class weights, on top of the rows' own.
    weight, attack = examples.weight, examples.attack
    balanced = weight / weight[attack].sum() * attack + weight / weight[~attack].sum() * ~attack
    rows = min(settings.rows_a_tree or len(attack), len(attack))
    model = RandomForestClassifier(
        settings.trees, criterion=settings.criterion, max_samples=rows, n_jobs=-1, random_state=seed
    )
    return fitted_forest(model.fit(examples.x, attack.astype(int), balanced))
