"""Writer and AsyncWriter. They hold no state of their own, and differ only in how a caller waits."""

import asyncio
import concurrent.futures
import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar

from ._buffer import Waiter
from ._errors import BufferFullError, StillSendingError, WriteError
from ._json import encode_line
from ._sender import Options, Sender, ThreadWaiter
from ._transport import Transport, as_timeout

OnError = Callable[[WriteError], object]

# The failure whose callback the current task runs, or was started by.
_callback_for: ContextVar[WriteError] = ContextVar("mergeq_callback_for")


class Writer:
    """Sends writes to one table or stream, in batches and in order. Client.writer makes one.

    Threads may share it. In a forked child it starts afresh: open, and without the parent's writes.
    A KeyboardInterrupt in any wait leaves it usable.
    """

    def __init__(self, transport: Transport, name: str, options: Options, on_error: OnError | None) -> None:
        if inspect.iscoroutinefunction(on_error):
            raise TypeError("an async on_error needs an AsyncClient")
        self._sender = Sender(transport, name, options, on_error)

    def write(self, write: object, *, timeout: float | None = None) -> None:
        """Encodes a mapping or a dataclass, and buffers it. While the buffer is full, it waits.

        Raises TypeError or ValueError if the write has no exact form in JSON, ClosedError after close, and
        BufferFullError after `timeout` seconds without room. In each case, the write is not taken.
        """
        line = encode_line(write)
        if not self._sender.buffer.add_quickly(line):
            self._add(line, None, timeout)

    def write_and_wait(self, write: object, *, timeout: float | None = None) -> None:
        """Is like write, but returns once the write is durably queued, or raises its WriteError.

        After `timeout` seconds it raises BufferFullError, or StillSendingError if the write is in the buffer.
        """
        _check_may_wait(self._sender.is_current_thread())
        line = encode_line(write)
        started = time.monotonic()
        outcome = ThreadWaiter()
        try:
            self._add(line, outcome, timeout)
            if not outcome.wait(None if timeout is None else started + timeout - time.monotonic()):
                raise StillSendingError("the write is not durable yet, and is still being sent")
        except BaseException as error:
            if error is not outcome.error:
                self._sender.buffer.abandon(outcome)
            raise

    def flush(self, *, timeout: float | None = None) -> None:
        """Waits until every earlier write is durably queued, or has failed and been reported.

        Raises FlushError if writes have failed that no `on_error` took, and StillSendingError after `timeout`.
        """
        _check_may_wait(self._sender.is_current_thread())
        buffer = self._sender.buffer
        flushed = ThreadWaiter()
        try:
            buffer.request_flush(flushed)
            if not flushed.wait(timeout):
                raise StillSendingError("the writes are not durable yet, and are still being sent")
        finally:
            buffer.forget(flushed)
        buffer.raise_unhandled()

    def close(self, *, timeout: float | None = None) -> None:
        """Refuses further writes, also those that are waiting for room, and flushes.

        After `timeout` seconds, by default the writer's `close_timeout`, it stops sending and raises a CloseError
        with the writes that are left. Closing twice is harmless. In `on_error`, it does not wait.
        """
        if self._sender.is_current_thread():
            self._sender.buffer.request_close(None)
            return
        self._sender.close(self._sender.options.close_timeout if timeout is None else timeout)
        self._sender.buffer.raise_unhandled()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<mergeq.Writer for {self._sender.name!r}>"

    def _add(self, line: bytes, outcome: Waiter | None, timeout: float | None) -> None:
        buffer = self._sender.buffer
        if buffer.try_add(line, outcome, from_sender=self._sender.is_current_thread()):
            return
        turn = ThreadWaiter()
        try:
            buffer.request_room(turn, len(line))
            if not turn.wait(timeout):
                raise BufferFullError(f"the buffer for {self._sender.name} is full, and the write was not taken")
            buffer.add_in_turn(turn, line, outcome)
        finally:
            buffer.forget(turn)


class AsyncWriter:
    """A Writer for asyncio, which AsyncClient.writer makes. One thread sends, however many tasks wait.

    For a timeout, cancel the call, as asyncio.wait_for does. Each method says what that leaves behind.
    """

    def __init__(self, transport: Transport, name: str, options: Options, on_error: OnError | None) -> None:
        self._callback = None if on_error is None else _LoopCallback(on_error)
        self._sender = Sender(transport, name, options, self._callback)

    async def write(self, write: object) -> None:
        """See Writer.write. It suspends only while the buffer is full. If cancelled, it has not taken the write."""
        line = encode_line(write)
        if not self._sender.buffer.add_quickly(line):
            await self._add(line, None)

    async def write_and_wait(self, write: object) -> None:
        """See Writer.write_and_wait.

        If it is cancelled once the write is in the buffer, the write is still sent, and a failure goes to `on_error`.
        """
        _check_may_wait(self._in_callback())
        line = encode_line(write)
        outcome = _TaskWaiter()
        try:
            await self._add(line, outcome)
            await outcome.wait()
        except BaseException as error:
            if error is not outcome.error:
                self._sender.buffer.abandon(outcome)
            raise

    async def flush(self) -> None:
        """See Writer.flush. If it is cancelled, sending goes on."""
        _check_may_wait(self._in_callback())
        self._note_loop()
        buffer = self._sender.buffer
        flushed = _TaskWaiter()
        try:
            buffer.request_flush(flushed)
            await flushed.wait()
        finally:
            buffer.forget(flushed)
        buffer.raise_unhandled()

    async def close(self, *, timeout: float | None = None) -> None:
        """See Writer.close. If it is cancelled, sending goes on, and another close or the exit waits for it."""
        buffer = self._sender.buffer
        if self._in_callback():
            buffer.request_close(None)
            return
        self._note_loop()
        closer = _TaskWaiter()
        try:
            buffer.request_close(closer)
            await asyncio.wait_for(
                closer.wait(), as_timeout(self._sender.options.close_timeout if timeout is None else timeout)
            )
        except asyncio.TimeoutError:
            buffer.stop(closer)
        finally:
            buffer.forget(closer)
        buffer.raise_unhandled()

    async def __aenter__(self) -> "AsyncWriter":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<mergeq.AsyncWriter for {self._sender.name!r}>"

    async def _add(self, line: bytes, outcome: Waiter | None) -> None:
        self._note_loop()
        buffer = self._sender.buffer
        if buffer.try_add(line, outcome, from_sender=self._in_callback()):
            return
        turn = _TaskWaiter()
        try:
            buffer.request_room(turn, len(line))
            await turn.wait()
            buffer.add_in_turn(turn, line, outcome)
        finally:
            buffer.forget(turn)

    def _in_callback(self) -> bool:
        return self._sender.is_current_thread() or (self._callback is not None and self._callback.is_caller())

    def _note_loop(self) -> None:
        """A writer may be made before any loop runs, so it learns the loop from its callers."""
        if self._callback is not None:
            self._callback.loop = asyncio.get_running_loop()


def _check_may_wait(in_callback: bool) -> None:
    if in_callback:
        raise RuntimeError("on_error cannot wait for its own writer, which is waiting for it; use write")


class _TaskWaiter(Waiter):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._finished = asyncio.Event()

    def wake(self) -> None:
        with suppress(RuntimeError):  # The loop is closed, so nobody waits.
            self._loop.call_soon_threadsafe(self._finished.set)

    async def wait(self) -> None:
        await self._finished.wait()
        if self.error is not None:
            raise self.error


class _LoopCallback:
    """Runs `on_error` on the event loop, for the sender thread. That waits for it, so failures cannot pile up."""

    def __init__(self, on_error: OnError) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        self._on_error = on_error
        self._running_for: WriteError | None = None

    def is_caller(self) -> bool:
        """Whether the current task is the callback, or one that it has started and may be waiting for."""
        return self._running_for is not None and _callback_for.get(None) is self._running_for

    def __call__(self, error: WriteError) -> object:
        loop = self.loop
        if loop is None or not loop.is_running():  # As at exit, when a plain function can still run here.
            return self._on_error(error)
        call = asyncio.run_coroutine_threadsafe(self._call(error), loop)
        # A loop gives no notice when it stops, so this looks now and then.
        while not concurrent.futures.wait([call], timeout=0.1).done:
            if call.cancelled() or not loop.is_running():
                raise RuntimeError("the event loop stopped before on_error had finished")
        return call.result()

    async def _call(self, error: WriteError) -> None:
        _callback_for.set(error)
        self._running_for = error
        try:
            result = self._on_error(error)
            if inspect.iscoroutine(result):  # A task that a lambda happens to return is left to run.
                await result
        finally:
            self._running_for = None
