"""Telling the operator."""

import os
from typing import Any

import httpx

from floodwall.params import OperationsParams
from floodwall.progress import say


def notify(params: OperationsParams, event: str, text: str, **details: Any) -> None:
    """Post an event to the webhook, if it is wanted. A webhook that is down never fails a run."""
    url = os.environ.get("FLOODWALL_WEBHOOK") or params.webhook
    if not url or event not in params.notify_on:
        return
    try:
        httpx.post(url, json={"event": event, "text": f"Floodwall: {text}", **details}, timeout=10).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # Not the error's own text, which holds the URL and so its secret.
        say(f"warning: the webhook did not take the {event} event ({type(error).__name__}).")
