"""The thread that sends a writer's batches one at a time, retries them, and reports what failed."""

import inspect
import logging
import os
import random
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from . import _process
from ._buffer import Batch, Buffer, Waiter
from ._errors import (
    ClosedError,
    CloseError,
    NoAnswerError,
    ProblemError,
    WriteError,
    count_writes,
    describe_failure,
    describe_without_values,
)
from ._json import MAX_WRITE_BYTES
from ._transport import Request, Transport, as_timeout, route

FIRST_PAUSE = 0.1
MAX_PAUSE = 5.0
MAX_RETRY_AFTER = 60.0

_logger = logging.getLogger("mergeq")

# The shared generator would repeat itself in forked workers that seed it, and disturb the application's sequence.
_jitter = random.SystemRandom()


@dataclass(frozen=True)
class Options:
    """See Client.writer."""

    batch_bytes: int = 1 << 20
    linger: float = 0.05
    buffer_bytes: int = 32 << 20
    retry_for: float = 12 * 3600.0
    close_timeout: float = 30.0

    def __post_init__(self) -> None:
        for name in ("batch_bytes", "buffer_bytes"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive")
        for name in ("linger", "retry_for", "close_timeout"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be zero or more seconds")


class ThreadWaiter(Waiter):
    """It is a bare lock, since a KeyboardInterrupt can leave the inner lock of a threading.Event held."""

    def __init__(self) -> None:
        self._pending = threading.Lock()
        self._pending.acquire()

    def wake(self) -> None:
        self._pending.release()

    def wait(self, timeout: float | None) -> bool:
        """Returns False at the timeout, and raises the error that the wait finished with."""
        if not self._pending.acquire(timeout=-1 if timeout is None else as_timeout(timeout)):
            return False
        if self.error is not None:
            raise self.error
        return True


@dataclass
class _Tries:
    """The tries under one idempotency key."""

    key: str = field(default_factory=lambda: os.urandom(16).hex())
    started: tuple[float, float] = field(default_factory=lambda: (time.monotonic(), time.time()))
    backoff: float = 0.0
    logged: bool = False
    resent_after_stale: bool = False
    reached_queue: bool = False
    """Whether the server itself has said that the outcome is unknown. The batch has then passed every size limit."""

    def elapsed(self) -> float:
        """The monotonic clock stands still while the machine sleeps, but the server's dedup_window does not."""
        return max(time.monotonic() - self.started[0], time.time() - self.started[1])

    def next_pause(self, retry_after: float) -> float:
        self.backoff = min(self.backoff * 2 or FIRST_PAUSE, MAX_PAUSE / 1.5)
        pause = _jitter.uniform(self.backoff, self.backoff * 1.5)
        return max(pause, min(retry_after, MAX_RETRY_AFTER))


class Sender(_process.Resource):
    """Owns a writer's buffer, and empties it on a thread that the buffer starts when there is work."""

    def __init__(
        self, transport: Transport, name: str, options: Options, on_error: Callable[[WriteError], object] | None
    ) -> None:
        self.name = name
        self.options = options
        self._transport = transport
        self._path = route("tables", name, "/writes")
        self._on_error = on_error
        self.reset()
        _process.register(self)

    def reset(self) -> None:
        batch_bytes = min(self.options.batch_bytes, MAX_WRITE_BYTES)
        self.buffer = Buffer(self.name, batch_bytes, self.options.linger, self.options.buffer_bytes, self._run)
        self._exit_started = 0.0

    def is_current_thread(self) -> bool:
        """Whether the caller runs on the sender's thread, as a callback or a log handler does."""
        return self.buffer.thread is threading.current_thread()

    def begin_exit(self) -> None:
        self._exit_started = time.monotonic()
        self.buffer.request_flush(ThreadWaiter())

    def finish_exit(self) -> None:
        try:
            self.close(self._exit_started + self.options.close_timeout - time.monotonic())
        except CloseError as error:
            _log(logging.ERROR, f"at exit, {error}")
            cause = ClosedError("the process is exiting")
            for writes, outcome_unknown in ((error.unknown, True), (error.unsent, False)):
                if writes:
                    self._call_back(self.buffer.write_error(writes, cause, outcome_unknown))

    def close(self, timeout: float) -> None:
        """Blocks until every write is done with, or else gives up the rest and raises a CloseError."""
        closer = ThreadWaiter()
        try:
            self.buffer.request_close(closer)
            if not closer.wait(timeout):
                self.buffer.stop(closer)
        finally:
            self.buffer.forget(closer)

    def _run(self) -> None:
        while (job := self.buffer.next_job()) is not None:
            if isinstance(job, WriteError):
                self._report(job)
                continue
            try:
                self._deliver(job)
            except Exception as error:  # Whatever went wrong, the thread must live to serve the next batch.
                self.buffer.fail(error)

    def _deliver(self, batch: Batch) -> None:
        """Sends the first batch until it is queued or split. What it raises fails all that is left of the batch."""
        if batch.count == 0:  # A KeyboardInterrupt came between opening the batch and adding its write.
            self.buffer.succeed()
            return
        if batch.count > 1 and len(batch.body) > self.buffer.batch_bytes:  # A 413 has lowered the size since.
            self.buffer.split()
            return
        tries = _Tries()
        rest: Batch | None = batch
        while rest is not None:
            try:
                self._post_with_retries(rest, tries)
            except ProblemError as problem:
                rest = self._handle_refusal(rest, problem, tries)
            else:
                self.buffer.succeed()
                return

    def _handle_refusal(self, batch: Batch, problem: ProblemError, tries: _Tries) -> Batch | None:
        """Returns what is to be sent again under the same key, if anything.

        The rest of a batch with bad writes keeps the key, so that it cannot count twice if an earlier try was queued.
        """
        if problem.status == 413 and not tries.reached_queue:
            if batch.count == 1:
                return self.buffer.refuse({0: problem})
            self.buffer.batch_bytes = min(self.buffer.batch_bytes, len(batch.body) // 2)
            self.buffer.split()
            return None
        bad_writes = _bad_writes(problem, batch.count)
        if not bad_writes:
            raise problem
        return self.buffer.refuse(bad_writes)

    def _post_with_retries(self, batch: Batch, tries: _Tries) -> None:
        request = Request(
            "POST",
            self._path,
            expect={"accepted": int, "offsets": list},
            query=[("errors", "all")],
            body=bytes(batch.body),
            headers={"Content-Type": "application/x-ndjson", "Idempotency-Key": tries.key},
        )
        while True:
            was_in_doubt = batch.in_doubt
            try:
                self._transport.send(request, self.buffer.sending)
                return
            except (ProblemError, NoAnswerError) as error:
                batch.in_doubt = was_in_doubt or _may_be_queued(error)
                if isinstance(error, ProblemError) and error.problem.get("queued") == "unknown":
                    tries.reached_queue = True
                if not _is_retryable(error) or not self._pause(batch, error, tries):
                    raise

    def _pause(self, batch: Batch, error: ProblemError | NoAnswerError, tries: _Tries) -> bool:
        """Waits for the time of the next try, and returns whether there is to be one."""
        if self.buffer.stopped.is_set():
            return False
        if isinstance(error, NoAnswerError) and error.stale and not tries.resent_after_stale:
            # The server may only have closed an idle connection, so this goes at once, and even if retries are off.
            tries.resent_after_stale = True
            return tries.elapsed() <= max(self.options.retry_for, MAX_PAUSE)
        pause = tries.next_pause(error.retry_after if isinstance(error, ProblemError) else 0)
        if tries.elapsed() + pause > self.options.retry_for:
            return False
        if not tries.logged:
            tries.logged = True
            cause = describe_without_values(error)
            _log(logging.WARNING, f"retrying {count_writes(batch.count)} to {self.name}: {cause}")
        return not self.buffer.stopped.wait(pause) and tries.elapsed() <= self.options.retry_for

    def _report(self, error: WriteError) -> None:
        if self._call_back(error):
            return
        self.buffer.count_unhandled(error)
        cause = describe_without_values(error.cause)
        _log(logging.ERROR, describe_failure(len(error.writes), self.name, error.outcome_unknown, cause))

    def _call_back(self, error: WriteError) -> bool:
        """Returns whether a callback took the failure."""
        if self._on_error is None:
            return False
        try:
            result = self._on_error(error)
            if inspect.iscoroutine(result):
                result.close()
                raise RuntimeError("an async on_error needs an AsyncClient, and a running event loop")
        except BaseException as raised:  # Even sys.exit in a callback must not end this thread.
            # The failure's own message may quote a write.
            _log(logging.ERROR, f"on_error of {self.name} raised {type(raised).__name__}", exc_info=raised is not error)
            return False
        return True


def _log(level: int, message: str, *, exc_info: bool = False) -> None:
    """Never raises. An exception from the application's log handler must not fail a batch or end the thread."""
    try:
        _logger.log(level, message, exc_info=exc_info, stacklevel=2)
    except Exception:
        with suppress(Exception):
            print(f"mergeq: {message}", file=sys.stderr)


def _may_be_queued(error: ProblemError | NoAnswerError) -> bool:
    if isinstance(error, NoAnswerError):
        return error.sent
    return error.status >= 500 and error.problem.get("queued") != "no"


def _is_retryable(error: ProblemError | NoAnswerError) -> bool:
    if isinstance(error, NoAnswerError):
        return not error.untrusted
    return error.status in (408, 429) or error.status >= 500


def _bad_writes(refusal: ProblemError, count: int) -> dict[int, ProblemError]:
    """Returns the writes of a batch that a refusal names, by index, each with a problem of its own."""
    if refusal.status not in (400, 422):
        return {}
    problem = refusal.problem
    entries = problem.get("invalid")
    if not entries or not isinstance(entries, list):
        # On a stream with an envelope, `index` counts the writes inside the envelopes, and not the lines.
        entries = [{**problem, "index": problem.get("envelope", problem.get("index"))}]

    causes = {}
    for entry in entries:
        index = entry.get("index") if isinstance(entry, dict) else None
        if type(index) is not int or not 0 <= index < count:
            continue
        reason = str(entry.get("reason") or refusal.detail)
        own = {"status": refusal.status, "code": refusal.code, "detail": reason}
        if "column" in entry:
            own["column"] = entry["column"]
        causes[index] = ProblemError(reason, status=refusal.status, problem=own)
    return causes
