"""Monitoring: the drift check, and what follows from it."""

from prefect import flow
from prefect.states import State

import floodwall
from flows.training import training


@flow(name="floodwall-monitoring", on_crashed=[floodwall.report_crash])
def monitoring() -> State:
    """On drift, retrain if there is new labelled data. The service's own verdicts are never labels."""
    return floodwall.monitor(retrain=training)
