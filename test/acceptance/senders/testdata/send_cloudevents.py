"""Sends each event in structured and then in binary mode, and prints the answers."""

import os
import sys
from datetime import datetime, timedelta, timezone
from typing import Any

import requests
from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent


def send(data: dict[str, Any] | str | bytes | None, **attributes: object) -> None:
    event = CloudEvent(
        {"source": "gateway", "type": "llm.call", "subject": "acme"} | attributes, data
    )
    for message in to_structured_event(event), to_binary_event(event):
        headers = message.headers | {"Authorization": "Bearer " + os.environ["TOKEN"]}
        answer = requests.post(
            sys.argv[1], data=message.body, headers=headers, timeout=60
        )
        if answer.ok:
            print(answer.status_code)
        else:
            print(answer.status_code, answer.json().get("column"))


# One id from two sources is two events.
send({"tokens": 1}, id="1")
send({"tokens": 10}, id="1", source="https://example.com/other?a=b")
send({"tokens": 100}, datacontenttype="application/json", region="eu")

# Headers are percent-encoded, and a plus stays a plus.
send(
    {"tokens": 1000},
    subject='café "50%" a+b',
    time=datetime(2026, 5, 4, tzinfo=timezone(timedelta(hours=2))),
)

# No table takes these, whose data is not a JSON object.
send(None, type="ping")
send("two\nlines", type="note", datacontenttype="text/plain")
send("a,b\n1,2\n", type="report", datacontenttype="text/csv")
send(b"\xff\x00\xfe", type="image", datacontenttype="application/octet-stream")

send({"tokens": "many"})
