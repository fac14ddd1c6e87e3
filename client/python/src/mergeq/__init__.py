"""A client for mergeq, an HTTP write queue with merge-on-flush.

    with Client("http://127.0.0.1:8080").writer("page_stats") as writer:
        writer.write({"page": "/", "views": 1})

A write passes through these modules, in this order:

    _writer      Writer and AsyncWriter, which differ only in how a caller waits
    _json        encodes the write exactly, or refuses it
    _buffer      gathers writes into batches, and holds all the state that threads share
    _sender      the thread that sends batches, retries them and reports failures
    _transport   HTTP requests on connections that are kept alive

_client has the other calls, and _process handles a fork and the interpreter's exit.
"""

from ._answers import Depth, PartitionDepth, Report, Row, RowCounts, RowPage, SkippedGap, Span
from ._client import AsyncClient, Client
from ._errors import (
    BufferFullError,
    ClosedError,
    CloseError,
    Error,
    FlushError,
    NoAnswerError,
    ProblemError,
    StillSendingError,
    WriteError,
)
from ._writer import AsyncWriter, Writer

__all__ = [
    "AsyncClient",
    "AsyncWriter",
    "BufferFullError",
    "Client",
    "CloseError",
    "ClosedError",
    "Depth",
    "Error",
    "FlushError",
    "NoAnswerError",
    "PartitionDepth",
    "ProblemError",
    "Report",
    "Row",
    "RowCounts",
    "RowPage",
    "SkippedGap",
    "Span",
    "StillSendingError",
    "WriteError",
    "Writer",
]
