"""Carries out a plan with the Python client, from a thread for each lane."""

import sys
from concurrent.futures import ThreadPoolExecutor

import driver_plan as plan
from mergeq import Client, CloseError, WriteError, Writer


def send(writer: Writer, lane: list[plan.Step]) -> None:
    for step in lane:
        if not step["wait"]:
            writer.write(plan.write_of(step))
            continue
        try:
            writer.write_and_wait(plan.write_of(step))
            plan.emit("durable", seqs=[step["seq"]])
        except WriteError as error:
            plan.emit_failure("raised", error)


def read(client: Client, pending_key: str) -> None:
    plan.emit("depth", depth=client.depth("t")["depth"])
    plan.emit_row("pending", client.row("t", pending_key, pending=True))
    plan.emit_update(client.update("t"))
    plan.emit("depth", depth=client.depth("t")["depth"])
    for row in client.rows("t", page_size=100):
        plan.emit_row("row", row)


def main() -> None:
    with Client(plan.URL, token=plan.TOKEN) as client:
        writer = client.writer("t", on_error=plan.on_error)
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda lane: send(writer, lane), plan.PLAN["lanes"]))
        sys.stdin.read()
        try:
            writer.close(timeout=plan.PLAN["close_seconds"])
        except CloseError as error:
            plan.emit_left(error)
        if plan.PLAN["pending_key"]:
            read(client, plan.PLAN["pending_key"])


main()
