import time

import pytest
from servers import webhook

from floodwall.monitoring import notify as notifying
from floodwall.monitoring.notify import notify, require_usable_urls
from floodwall.support.errors import InputError
from floodwall.workspace.params import OperationsParams


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(notifying, "PAUSE_SECONDS", 0.01)


def test_the_documented_json_is_sent_again_when_retry_after_says():
    with webhook((429, {"Retry-After": "1"}), (503, {})) as (url, events):
        started = time.monotonic()
        assert notify(OperationsParams(webhook=url), "promoted", "abc is the new champion.", model="abc")
    assert time.monotonic() - started >= 1
    assert events == [{"event": "promoted", "text": "Floodwall: abc is the new champion.", "model": "abc"}] * 3


def test_a_refusal_is_shown_with_its_status_and_without_the_url(capsys):
    with webhook((403, {})) as (url, events):
        assert not notify(OperationsParams(webhook=f"{url}/secret"), "drift", "Drift.")
    said = capsys.readouterr().err
    assert len(events) == 1 and "HTTP 403" in said and "secret" not in said


def test_a_chat_service_gets_its_own_format_a_second_try_and_no_mention():
    with webhook((500, {})) as (url, events):
        mattermost = url.replace("http://", "mmost://")
        assert notify(OperationsParams(webhook=mattermost), "gate_failed", "@channel.csv failed.")
    assert len(events) == 2 and "channel.csv failed." in events[1]["text"] and "@channel" not in events[1]["text"]


def test_each_services_url_is_understood_and_a_wrong_one_is_named_at_the_start():
    urls = [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 64}",
        f"workflows://teams.example.invalid/{'a' * 32}/{'b' * 43}",
        "pagerduty://integration@key",
    ]
    require_usable_urls(OperationsParams(webhook=" ".join(urls)))  # which sends nothing
    with pytest.raises(InputError, match="Apprise"):
        require_usable_urls(OperationsParams(webhook="slak://secret"))
