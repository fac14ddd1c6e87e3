"""Carries out a plan with the Python client, from an asyncio task for each lane."""

import asyncio
import sys

import driver_plan as plan
from mergeq import AsyncClient, AsyncWriter, CloseError, WriteError


async def send(writer: AsyncWriter, lane: list[plan.Step]) -> None:
    for step in lane:
        if not step["wait"]:
            await writer.write(plan.write_of(step))
            continue
        try:
            await writer.write_and_wait(plan.write_of(step))
            plan.emit("durable", seqs=[step["seq"]])
        except WriteError as error:
            plan.emit_failure("raised", error)


async def read(client: AsyncClient, pending_key: str) -> None:
    plan.emit("depth", depth=(await client.depth("t"))["depth"])
    plan.emit_row("pending", await client.row("t", pending_key, pending=True))
    plan.emit_update(await client.update("t"))
    plan.emit("depth", depth=(await client.depth("t"))["depth"])
    async for row in client.rows("t", page_size=100):
        plan.emit_row("row", row)


async def main() -> None:
    async with AsyncClient(plan.URL, token=plan.TOKEN) as client:
        writer = client.writer("t", on_error=plan.on_error)
        await asyncio.gather(*(send(writer, lane) for lane in plan.PLAN["lanes"]))
        await asyncio.to_thread(sys.stdin.read)
        try:
            await writer.close(timeout=plan.PLAN["close_seconds"])
        except CloseError as error:
            plan.emit_left(error)
        if plan.PLAN["pending_key"]:
            await read(client, plan.PLAN["pending_key"])


asyncio.run(main())
