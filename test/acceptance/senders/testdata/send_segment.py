"""Sends every kind of message, "plain" or with "gzip", and prints the errors."""

import os
import sys

from segment.analytics import Client  # type: ignore[import-untyped]


def report(error: Exception, batch: list[object]) -> None:
    print(f"lost {len(batch)} messages: {error}")


host, encoding = sys.argv[1:]
if not host.startswith("http://127.0.0.1:"):
    sys.exit("give a loopback host: the default is Segment itself")

analytics = Client(
    os.environ["TOKEN"], host=host, gzip=encoding == "gzip", on_error=report
)
analytics.identify("zoë", {"plan": encoding})
analytics.page(anonymous_id="visitor", name="Pricing")
analytics.screen("zoë", name="Home")
analytics.group("zoë", "acme")
analytics.alias("visitor", "zoë")

# This one is invalid, and must not take its batch with it.
analytics.track("zoë", "Order Completed", {"cents": "a lot"})

# A batch holds at most 100 messages.
for n in range(1, 251):
    analytics.track("zoë", "Order Completed", {"cents": n}, message_id=f"order-{n}")
analytics.shutdown()
