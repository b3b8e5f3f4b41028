"""Retraining: each stage of dvc.yaml as a task, run through DVC, so both share one cache."""

from prefect import flow

import floodwall


@flow(name="floodwall-training", on_crashed=[floodwall.report_crash])
def training() -> None:
    """Bring the pipeline up to date, and promote the winner if it earns it."""
    floodwall.retrain()
