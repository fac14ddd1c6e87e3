"""What the two Python drivers share: reading the plan, and printing events.

../plan_test.go describes the plan, and ../driver_test.go the events.
"""

import json
import os
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from mergeq import CloseError, Report, Row, WriteError

Step = dict[str, Any]

URL, TOKEN = sys.argv[1:3]
PLAN = json.loads(Path(sys.argv[3]).read_bytes())


def write_of(step: Step) -> dict[str, object]:
    write = {
        "k": step["k"],
        "n": 1,
        "seqs": [step["seq"]],
        "big": int(step["big"]),
        "amount": Decimal(step["amount"]),
    }
    if step["spoil"]:
        write[step["spoil"]] = f"spoilt {step['seq']}"
    return write


def emit(kind: str, **fields: object) -> None:
    """Prints a line in one write, so the lines of several threads do not mix."""
    os.write(1, json.dumps({"kind": kind, **fields}).encode() + b"\n")


def emit_failure(kind: str, error: WriteError) -> None:
    seqs = seqs_of(error.writes)
    emit(kind, seqs=seqs, reason=str(error.cause), unknown=error.outcome_unknown)


def on_error(error: WriteError) -> None:
    emit_failure("callback", error)


def emit_left(error: CloseError) -> None:
    emit("unsent", seqs=seqs_of(error.unsent))
    emit("unknown", seqs=seqs_of(error.unknown))


def emit_update(report: Report) -> None:
    emit("update", writes=report["writes"], duplicates=report["duplicates"])


def emit_row(kind: str, row: Row | None) -> None:
    assert row is not None and isinstance(row["big"], int)
    emit(kind, row={**row, "big": str(row["big"]), "amount": str(row["amount"])})


def seqs_of(writes: Sequence[str]) -> list[int]:
    return [json.loads(write)["seqs"][0] for write in writes]
