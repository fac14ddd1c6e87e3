"""The server's answers, as plain dicts. Each type is named for its schema in /openapi.json."""

from typing import Any, Literal, TypedDict

Row = dict[str, Any]
"""A row by column name. Decimals, times, dates, UUIDs and bytes are strings, as the server sends them."""


class RowPage(TypedDict):
    """A page of rows. `next` is the cursor of the following page, or None on the last."""

    rows: list[Row]
    next: str | None


Span = TypedDict("Span", {"partition": int, "from": int, "to": int})
"""One partition's offset before and after."""


class RowCounts(TypedDict):
    """The rows that an update stored."""

    inserted: int
    changed: int
    deleted: int


class SkippedGap(TypedDict):
    """A gap in the log that the table's `on_gap` passed over."""

    cause: str
    partitions: list[Span]


class _OptionalInReport(TypedDict, total=False):
    dry_run: bool
    gaps: list[SkippedGap]


class Report(_OptionalInReport):
    """What an update did. The duplicate, ignored and rejected writes are among the `writes`."""

    table: str
    records: int
    writes: int
    duplicates: int
    ignored: int
    rejected: int
    rows: RowCounts
    complete: bool
    partitions: list[Span]
    duration_ms: float


class _OptionalInPartitionDepth(TypedDict, total=False):
    fill: int


class PartitionDepth(_OptionalInPartitionDepth):
    """One partition's part of a depth."""

    partition: int
    low: int
    offset: int
    high: int
    depth: int | None
    paused: bool


class _OptionalInDepth(TypedDict, total=False):
    stream: str
    tables: list[str]
    withdrawn: bool


class Depth(_OptionalInDepth):
    """How far a table is behind its queue, in records. What cannot be known is None, never 0."""

    table: str
    state: Literal["ok", "paused", "failing", "gap", "unknown"]
    depth: int | None
    oldest_age_seconds: float | None
    rejects: int | None
    last_success_at: str | None
    last_error: str | None
    partitions: list[PartitionDepth]
