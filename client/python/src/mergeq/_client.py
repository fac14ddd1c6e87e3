"""Client and AsyncClient: the calls to one server, and the making of writers."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar, cast

from . import _process
from ._answers import Depth, Report, Row, RowPage
from ._errors import NoAnswerError
from ._json import encode_key, encode_line
from ._sender import Options
from ._transport import MAX_IDLE_CONNECTIONS, Request, Transport, route
from ._writer import AsyncWriter, OnError, Writer

_DEFAULT_TIMEOUT = 120.0
_ITERATOR_PAGE = 1000

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Client:
    """A client of one server. Threads may share it, and it may be made before a fork.

    HTTPS is verified against the system's certificates, or against those in the PEM file `ca_file`.
    A request fails once the server has been silent for `timeout` seconds.
    A call raises ProblemError if the server refuses it, and NoAnswerError if it gets no answer. Only writers retry.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float = _DEFAULT_TIMEOUT,
    ) -> None:
        self._transport = Transport(url, token, ca_file, timeout)

    def writer(
        self,
        name: str,
        *,
        on_error: OnError | None = None,
        batch_bytes: int = Options.batch_bytes,
        linger: float = Options.linger,
        buffer_bytes: int = Options.buffer_bytes,
        retry_for: float = Options.retry_for,
        close_timeout: float = Options.close_timeout,
    ) -> Writer:
        """Returns a writer for a table or a stream. Keep it, and share it: batches form within one writer.

        on_error: Gets a WriteError for failed writes that nobody waits for. It runs on the writer's thread, and
            sending waits for it. It may call write and close, but not flush or write_and_wait. Without it, or if it
            raises, failures are logged, and the next flush or close raises a FlushError.
        batch_bytes: A batch is sent at this size, 1 MiB, or at 10,000 writes.
        linger: Or this many seconds, 0.05, after its first write. More makes fewer requests, and more to lose.
        buffer_bytes: Past this much unacknowledged JSON, 32 MiB, callers wait.
        retry_for: The seconds for which a batch is retried, 12 hours. Keep it under the table's dedup_window,
            past which a repeat could count twice. With 0, there are no retries.
        close_timeout: The seconds, 30, that close and the interpreter's exit wait for the last writes.
        """
        options = Options(batch_bytes, linger, buffer_bytes, retry_for, close_timeout)
        return Writer(self._transport, name, options, on_error)

    def declare_table(self, name: str, definition: Mapping[str, Any], *, force: bool = False) -> dict[str, Any]:
        """Declares a table or changes it, and returns its definition with every default resolved."""
        return self._declare(route("tables", name), definition, force)

    def declare_stream(self, name: str, definition: Mapping[str, Any], *, force: bool = False) -> dict[str, Any]:
        """Declares a stream or changes it, and returns its definition with every default resolved."""
        return self._declare(route("streams", name), definition, force)

    def update(self, name: str, *, max_records: int | None = None, dry_run: bool = False) -> Report:
        """Merges and applies the queued writes. Flush a writer first, for its writes to be among them."""
        query = _query(max_records=max_records, dry_run=dry_run)
        return cast(Report, self._call(Request("POST", route("tables", name, "/update"), {"writes": int}, query)))

    def depth(self, name: str) -> Depth:
        """Returns how far a table or a stream is behind its queue."""
        return cast(Depth, self._call(Request("GET", route("tables", name, "/depth"), {"state": str})))

    def page(
        self,
        table: str,
        *key: object,
        columns: Sequence[str] | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> RowPage:
        """Returns one page of the rows whose key begins with `key`. `cursor` is the `next` of the page before."""
        return self._read(table, key, columns, _query(limit=limit, cursor=cursor))

    def rows(
        self, table: str, *key: object, columns: Sequence[str] | None = None, page_size: int = _ITERATOR_PAGE
    ) -> Iterator[Row]:
        """Yields all the rows whose key begins with `key`, in key order, and reads pages as they are needed."""
        cursor = None
        while True:
            page = self.page(table, *key, columns=columns, limit=page_size, cursor=cursor)
            yield from page["rows"]
            cursor = page.get("next")
            if cursor is None:
                return

    def row(self, table: str, *key: object, pending: bool = False, columns: Sequence[str] | None = None) -> Row | None:
        """Returns the row with a whole key, or None. With `pending`, its queued writes are merged in.

        Give a value for each column of the key. With fewer, a pending read is refused. Any other read takes them as
        a prefix: it returns the row that has it, or raises ValueError if several do.
        """
        if not key:
            raise TypeError("row needs a value for each column of the key")
        page = self._read(table, key, columns, _query(pending=pending, limit=2))
        rows = page["rows"]
        if len(rows) > 1 or page.get("next") is not None:
            raise ValueError("several rows have a key that begins so; give the whole key, or use rows")
        return rows[0] if rows else None

    def close(self) -> None:
        """Closes the idle connections, as dropping the client does. It does not close writers."""
        self._transport.close_idle()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<mergeq.Client for {self._transport.url}>"

    def _declare(self, path: str, definition: Mapping[str, Any], force: bool) -> dict[str, Any]:
        headers = {"Content-Type": "application/json"}
        request = Request("PUT", path, {"name": str}, _query(force=force), encode_line(definition), headers)
        return cast(dict[str, Any], self._call(request))

    def _read(
        self, table: str, key: Sequence[object], columns: Sequence[str] | None, query: list[tuple[str, str]]
    ) -> RowPage:
        query = query + [("key", encode_key(value)) for value in key]
        if columns is not None:
            query.append(("columns", _join_columns(columns)))
        return cast(RowPage, self._call(Request("GET", route("tables", table, "/rows"), {"rows": list}, query)))

    def _call(self, request: Request) -> object:
        """Sends a request. A read goes again if the server may have closed the idle connection just as it was reused.

        Any other request may have taken effect, and the second answer or error would hide that.
        """
        try:
            return self._transport.send(request)
        except NoAnswerError as error:
            if not (error.stale and request.method == "GET"):
                raise
        return self._transport.send(request)


class AsyncClient:
    """A Client for asyncio, with the same arguments and calls.

    Up to 32 calls run at once, on the client's own threads. Cancelling one ends the wait, but its request
    runs on until it is answered or reaches `timeout`, and the interpreter's exit waits for that.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float = _DEFAULT_TIMEOUT,
    ) -> None:
        self._client = Client(url, token=token, ca_file=ca_file, timeout=timeout)
        self._transport = self._client._transport
        self._threads = _CallThreads()

    def writer(
        self,
        name: str,
        *,
        on_error: OnError | None = None,
        batch_bytes: int = Options.batch_bytes,
        linger: float = Options.linger,
        buffer_bytes: int = Options.buffer_bytes,
        retry_for: float = Options.retry_for,
        close_timeout: float = Options.close_timeout,
    ) -> AsyncWriter:
        """See Client.writer. Here `on_error` runs on the event loop, and may be async."""
        options = Options(batch_bytes, linger, buffer_bytes, retry_for, close_timeout)
        return AsyncWriter(self._transport, name, options, on_error)

    async def declare_table(self, name: str, definition: Mapping[str, Any], *, force: bool = False) -> dict[str, Any]:
        """See Client.declare_table."""
        return await self._threads.run(self._client.declare_table, name, definition, force=force)

    async def declare_stream(self, name: str, definition: Mapping[str, Any], *, force: bool = False) -> dict[str, Any]:
        """See Client.declare_stream."""
        return await self._threads.run(self._client.declare_stream, name, definition, force=force)

    async def update(self, name: str, *, max_records: int | None = None, dry_run: bool = False) -> Report:
        """See Client.update."""
        return await self._threads.run(self._client.update, name, max_records=max_records, dry_run=dry_run)

    async def depth(self, name: str) -> Depth:
        """See Client.depth."""
        return await self._threads.run(self._client.depth, name)

    async def page(
        self,
        table: str,
        *key: object,
        columns: Sequence[str] | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> RowPage:
        """See Client.page."""
        return await self._threads.run(self._client.page, table, *key, columns=columns, limit=limit, cursor=cursor)

    async def rows(
        self, table: str, *key: object, columns: Sequence[str] | None = None, page_size: int = _ITERATOR_PAGE
    ) -> AsyncIterator[Row]:
        """See Client.rows. Use it with `async for`."""
        cursor = None
        while True:
            page = await self.page(table, *key, columns=columns, limit=page_size, cursor=cursor)
            for row in page["rows"]:
                yield row
            cursor = page.get("next")
            if cursor is None:
                return

    async def row(
        self, table: str, *key: object, pending: bool = False, columns: Sequence[str] | None = None
    ) -> Row | None:
        """See Client.row."""
        return await self._threads.run(self._client.row, table, *key, pending=pending, columns=columns)

    async def close(self) -> None:
        """See Client.close."""
        self._client.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<mergeq.AsyncClient for {self._transport.url}>"


class _CallThreads(_process.Resource):
    """Runs blocking calls. In the loop's default executor, a frozen server would starve the whole application."""

    def __init__(self) -> None:
        self.reset()
        _process.register(self)

    def reset(self) -> None:
        self._executor = ThreadPoolExecutor(MAX_IDLE_CONNECTIONS, "mergeq-call")

    async def run(self, call: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await asyncio.wrap_future(self._executor.submit(call, *args, **kwargs))


def _query(**parameters: object) -> list[tuple[str, str]]:
    """Leaves out what is None or False, so that the server's defaults hold."""
    return [(name, encode_key(value)) for name, value in parameters.items() if value is not None and value is not False]


def _join_columns(columns: Sequence[str]) -> str:
    """Returns the names as a line of CSV."""
    if isinstance(columns, str):
        raise TypeError("columns is a list of names, not one string")
    return ",".join('"' + name.replace('"', '""') + '"' for name in columns)
