"""A text-completion API that meters each call, enforces a monthly quota, and shows bills."""

import asyncio
import hashlib
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Literal

import mergeq
from fastapi import Depends, FastAPI, Header, HTTPException, Path, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

import definitions

Model = Literal["small", "large"]

DOLLARS_PER_TOKEN: dict[Model, Decimal] = {"small": Decimal("0.0001"), "large": Decimal("0.0025")}
TOKENS_PER_MONTH = {"acme": 1_000_000, "trial": 10}

# The writer retries for hours while mergeq is down, but a caller should not wait that long.
TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)
client = mergeq.AsyncClient(
    os.getenv("MERGEQ_SERVER", "http://localhost:8080"),
    token=os.getenv("MERGEQ_TOKEN"),
    timeout=TIMEOUT_SECONDS,
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, mergeq.AsyncWriter]]:
    """Declare the stream and its tables at start, and flush the writer at shutdown."""
    async with client:
        await client.declare_stream("calls", definitions.CALLS)
        await client.declare_table("monthly_usage", definitions.MONTHLY_USAGE)
        await client.declare_table("bill_lines", definitions.BILL_LINES)
        async with client.writer("calls") as meter:
            yield {"meter": meter}


app = FastAPI(title="Metering", lifespan=lifespan)


@app.exception_handler(mergeq.Error)
@app.exception_handler(TimeoutError)
async def unavailable(request: Request, error: Exception) -> JSONResponse:
    """Serve nothing that cannot be metered. The request id makes it safe to try again."""
    log.error("mergeq failed: %s", str(error) or "timed out")
    return JSONResponse({"detail": "Metering is unavailable."}, 503, {"Retry-After": "5"})


@app.exception_handler(RequestValidationError)
async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
    """Say what is wrong. FastAPI would also quote it, and fail on a lone surrogate or NaN."""
    problems = [{"loc": problem["loc"], "msg": problem["msg"]} for problem in error.errors()]
    return JSONResponse({"detail": problems}, 422)


async def known_customer(customer: str) -> str:
    """Stand in for authentication, by taking the caller's word."""
    if customer not in TOKENS_PER_MONTH:
        raise HTTPException(404, "No such customer.")
    return customer


Customer = Annotated[str, Depends(known_customer)]


class Call(BaseModel):
    model: Model
    prompt: str = Field(min_length=1, max_length=100_000)


class Completion(BaseModel):
    text: str
    tokens: int


def generate(prompt: str) -> Completion:
    """Stand in for a language model. Each word, in or out, is a token."""
    words = prompt.split()
    return Completion(text=" ".join(reversed(words)), tokens=2 * len(words))


async def check_quota(customer: str, now: datetime) -> None:
    """Refuse a customer who has used up this month's tokens.

    A pending read includes the calls that are still queued. It reserves nothing, so
    concurrent calls can all pass before any of them is metered.
    """
    month = now.date().replace(day=1)
    async with asyncio.timeout(TIMEOUT_SECONDS):
        usage = await client.row("monthly_usage", customer, month, pending=True)
    if usage is not None and usage["tokens"] >= TOKENS_PER_MONTH[customer]:
        raise HTTPException(429, "This month's quota is used up.")


@app.post("/customers/{customer}/completions")
async def complete(
    customer: Customer,
    call: Call,
    request_id: Annotated[str, Header(min_length=1, max_length=200)],
    request: Request,
) -> Completion:
    """Complete a prompt, and answer only once its usage is durably queued."""
    now = datetime.now(UTC)
    await check_quota(customer, now)
    completion = generate(call.prompt)
    event = {
        "customer": customer,
        "request_id": request_id,
        "digest": hashlib.sha256(call.model_dump_json().encode()).hexdigest(),
        "time": now,
        "model": call.model,
        "tokens": completion.tokens,
        "cost": completion.tokens * DOLLARS_PER_TOKEN[call.model],
    }
    meter: mergeq.AsyncWriter = request.state.meter
    async with asyncio.timeout(TIMEOUT_SECONDS):
        await meter.write_and_wait(event)
    return completion


class BillLine(BaseModel):
    model: str
    calls: int
    tokens: int
    cost: Decimal


class Bill(BaseModel):
    lines: list[BillLine]
    total: Decimal


@app.get("/customers/{customer}/bills/{month}")
async def bill(
    customer: Customer,
    month: Annotated[str, Path(pattern=r"^2[0-9]{3}-(0[1-9]|1[0-2])$", examples=["2027-01"])],
) -> Bill:
    """Apply the queued calls, and show a month's cost by model."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        report = await client.update("calls")
        if not report["complete"]:  # An operator has paused the stream, for example.
            raise HTTPException(503, "Some calls cannot be billed yet.")
        rows = client.rows("bill_lines", customer, f"{month}-01")
        lines = [BillLine.model_validate(row) async for row in rows]
    return Bill(lines=lines, total=sum((line.cost for line in lines), Decimal(0)))
