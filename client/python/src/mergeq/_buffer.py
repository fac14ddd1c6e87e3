"""The writes that a writer holds, and everyone who waits for them.

All the state that callers share with the sender thread is here, under one lock. The lock is never held
over I/O, logging or a callback, so an event loop may take it. Callers never block here either: they hand in
a Waiter and wait on that in their own way, which is all that tells Writer from AsyncWriter.

A write is in exactly one place: in a batch, in a failure that is still to be reported, or done with.
Only the first batch is ever sent, and only the last takes new writes.
"""

import math
import socket
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from . import _process
from ._errors import ClosedError, CloseError, Error, FlushError, WriteError, count_writes, describe_failure
from ._transport import as_timeout

MAX_BATCH_WRITES = 10_000

# The sender thread ends after this many idle seconds, so that a writer which was dropped can be collected.
IDLE_SECONDS = 5.0


class Waiter:
    """A caller's wait for one event. It is finished at most once, under the buffer's lock."""

    error: Error | None = None
    abandoned = False

    def finish(self, error: Error | None = None) -> None:
        self.error = error
        self.wake()

    def wake(self) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class Batch:
    number: int
    """Rises from batch to batch. The halves of a batch share its number."""
    due: float
    """The monotonic time from which it may be sent."""
    body: bytearray = field(default_factory=bytearray)
    count: int = 0
    waiters: dict[int, Waiter] = field(default_factory=dict)
    """The callers of write_and_wait, by the index of their write."""
    in_doubt: bool = False
    """Whether a try may have been queued. Only the sender changes it."""

    def lines(self) -> list[bytearray]:
        return self.body.splitlines(keepends=True)

    def texts(self) -> list[str]:
        return [line.decode() for line in self.body.splitlines()]

    def select(self, indexes: range | list[int]) -> "Batch":
        """Returns a batch of some of the writes, with their waiters."""
        lines = self.lines()
        body = bytearray().join([lines[index] for index in indexes])
        waiters = {new: self.waiters[old] for new, old in enumerate(indexes) if old in self.waiters}
        return Batch(self.number, self.due, body, len(indexes), waiters, self.in_doubt)


class Buffer:
    def __init__(self, name: str, batch_bytes: int, linger: float, capacity: int, run_sender: Callable[[], None]):
        self.batch_bytes = batch_bytes
        self.thread: threading.Thread | None = None
        self.stopped = threading.Event()
        """Set once a close has reached its deadline. The sender's results are ignored from then on."""
        self._name = name
        self._linger = linger
        self._capacity = capacity
        self._run_sender = run_sender

        # It is reentrant so that a signal handler or a finalizer which writes cannot deadlock its own thread.
        self._lock = threading.RLock()
        self._work = threading.Condition(self._lock)
        self._closed = False

        self._batches: deque[Batch] = deque()
        self._open: Batch | None = None  # The last batch, while it takes writes.
        self._open_room = 0  # The bytes that it can still take.
        self._last_number = 0
        self._used = 0  # The bytes in batches, and those promised to the callers in _admitted.
        self._socket: socket.socket | None = None  # That of the request in flight.

        self._blocked: OrderedDict[Waiter, int] = OrderedDict()  # Callers who wait for room, with their sizes.
        self._admitted: dict[Waiter, int] = {}  # Those who have been given room, and have yet to use it.
        self._flushes: dict[Waiter, float] = {}  # Each with the number of the last batch that it waits for.

        self._to_report: deque[WriteError] = deque()
        self._sender_busy = False
        self._unhandled = 0  # The failed writes that no callback took, for the next flush to raise.
        self._first_unhandled: WriteError | None = None

    # What callers do.

    def add_quickly(self, line: bytes) -> bool:
        """Adds a write if it simply fits the open batch. This is the hot path, and try_add covers all else."""
        size = len(line)
        # Nothing is called under the lock, so no signal handler or KeyboardInterrupt can come in the middle.
        with self._lock:
            batch = self._open
            if (
                batch is not None
                and size < self._open_room
                and batch.count + 1 < MAX_BATCH_WRITES
                and self._used + size <= self._capacity
                and not self._blocked
            ):
                batch.body += line
                batch.count += 1
                self._open_room -= size
                self._used += size
                return True
        return False

    def try_add(self, line: bytes, outcome: Waiter | None, *, from_sender: bool) -> bool:
        """Adds a write unless it must wait for room.

        The sender cannot wait for itself, so what a callback writes may exceed the capacity. It is also let in
        during a close, so that a callback can correct a write of the last batch.
        """
        with self._lock:
            if not from_sender or self.stopped.is_set():
                self._check_open()
            if not from_sender and (self._blocked or not self._has_room(len(line))):
                return False
            self._append(line, outcome)
            return True

    def request_room(self, turn: Waiter, size: int) -> None:
        """Finishes `turn` once room is set aside for it. Callers are served in order, so large writes cannot starve.

        The caller then adds the write itself, so that one who gives up is sure to have written nothing.
        """
        with self._lock:
            self._check_open()
            self._blocked[turn] = size
            self._admit()

    def add_in_turn(self, turn: Waiter, line: bytes, outcome: Waiter | None) -> None:
        with self._lock:
            self._check_open()
            self._append(line, outcome)
            self._release_room(turn)

    def request_flush(self, waiter: Waiter) -> None:
        with self._lock:
            self._finish_after(waiter, self._last_number)

    def request_close(self, waiter: Waiter | None) -> None:
        """Refuses further writes, and finishes `waiter` once all are done with."""
        with self._lock:
            self._closed = True
            self._seal()
            while self._blocked:
                turn, _ = self._blocked.popitem(last=False)
                turn.finish(self._closed_error())
            if waiter is not None:
                self._finish_after(waiter, math.inf)

    def forget(self, waiter: Waiter) -> None:
        """Ends a wait for room, a flush or a close, whether or not it has finished."""
        with self._lock:
            self._flushes.pop(waiter, None)
            self._blocked.pop(waiter, None)
            self._release_room(waiter)

    def abandon(self, outcome: Waiter) -> None:
        """Ends a wait for a write's outcome. A failure is then reported as if nobody had waited."""
        with self._lock:
            outcome.abandoned = True
            if isinstance(outcome.error, WriteError) and not self.stopped.is_set():
                self._wake_sender()
                self._to_report.append(outcome.error)

    def raise_unhandled(self) -> None:
        """Raises a FlushError for the failures that no callback took, once."""
        with self._lock:
            failed, first = self._take_unhandled()
        if first is not None:
            raise FlushError(f"{count_writes(failed)} failed; the first: {first}", failed=failed, first=first)

    def stop(self, closer: Waiter) -> None:
        """Gives up every write that is left and raises a CloseError, unless the close has finished just in time."""
        with self._lock:
            if self._flushes.pop(closer, None) is None:
                if closer.error is not None:
                    raise closer.error
                return
            self.stopped.set()
            error = self._give_up()
            if self._socket is not None:
                with suppress(OSError):
                    # SSLSocket's own shutdown would drop its TLS state under the sender's feet.
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
            for waiter in self._flushes:
                waiter.finish(error)
            self._flushes.clear()
            self._work.notify()
            raise error

    # What the sender thread does.

    def next_job(self) -> Batch | WriteError | None:
        """Waits for a failure to report or a batch to send. After None, the thread must end."""
        with self._lock:
            if self.thread is not threading.current_thread():
                return None  # Its start was interrupted, so the next write starts another.
            self._sender_busy = False
            job = self._await_job()
            if job is None:
                self.thread = None
            self._sender_busy = job is not None
            return job

    @contextmanager
    def sending(self, sock: socket.socket) -> Iterator[None]:
        """Spans a request for the first batch, which is in doubt from now until an answer says otherwise.

        No request starts after a stop, which may have told the caller that the writes were not sent.
        """
        with self._lock:
            if self.stopped.is_set():
                raise self._closed_error()
            self._batches[0].in_doubt = True
            self._socket = sock
        try:
            yield
        finally:
            with self._lock:
                self._socket = None

    def succeed(self) -> None:
        """Removes the first batch, which is durably queued."""
        with self._lock:
            if self.stopped.is_set():
                return
            for waiter in self._replace_first().waiters.values():
                waiter.finish()

    def fail(self, cause: Exception) -> None:
        """Removes the first batch, and reports its writes."""
        with self._lock:
            if self.stopped.is_set():
                return
            batch = self._replace_first()
            unawaited = []
            for index, text in enumerate(batch.texts()):
                if not self._tell_waiter(batch.waiters.get(index), text, cause, batch.in_doubt):
                    unawaited.append(text)
            if unawaited:
                self._to_report.append(self.write_error(unawaited, cause, batch.in_doubt))

    def refuse(self, causes: Mapping[int, Exception]) -> Batch | None:
        """Takes bad writes out of the first batch, by their indexes. Returns the batch of the rest, if any."""
        with self._lock:
            if self.stopped.is_set():
                return None
            batch = self._batches[0]
            texts = batch.texts()
            for index, cause in sorted(causes.items()):
                if not self._tell_waiter(batch.waiters.get(index), texts[index], cause, False):
                    self._to_report.append(self.write_error([texts[index]], cause, False))
            rest = batch.select([index for index in range(batch.count) if index not in causes])
            if rest.count == 0:
                self._replace_first()
                return None
            self._replace_first(rest)
            return rest

    def split(self) -> None:
        """Replaces the first batch with its halves."""
        with self._lock:
            if self.stopped.is_set():
                return
            batch = self._batches[0]
            middle = batch.count // 2
            self._replace_first(batch.select(range(middle)), batch.select(range(middle, batch.count)))

    def count_unhandled(self, error: WriteError) -> None:
        with self._lock:
            self._unhandled += len(error.writes)
            self._first_unhandled = self._first_unhandled or error

    def write_error(self, writes: list[str], cause: Exception, outcome_unknown: bool) -> WriteError:
        message = describe_failure(len(writes), self._name, outcome_unknown, str(cause))
        return WriteError(message, writes=writes, cause=cause, outcome_unknown=outcome_unknown)

    # The rest is called with the lock held.

    def _check_open(self) -> None:
        if self._closed:
            raise self._closed_error()

    def _closed_error(self) -> ClosedError:
        return ClosedError(f"the writer for {self._name} is closed")

    def _has_room(self, size: int) -> bool:
        return self._used == 0 or self._used + size <= self._capacity

    def _append(self, line: bytes, outcome: Waiter | None) -> None:
        size = len(line)
        if self._open is not None and size > self._open_room:
            self._seal()
        batch = self._open
        if batch is None:
            self._wake_sender()
            self._last_number += 1
            batch = Batch(self._last_number, time.monotonic() + self._linger)
            self._batches.append(batch)
            self._open = batch
            self._open_room = self.batch_bytes

        # With no call among these statements, a KeyboardInterrupt cannot come between them.
        if outcome is not None:
            batch.waiters[batch.count] = outcome
        batch.body += line
        batch.count += 1
        self._open_room -= size
        self._used += size

        if self._closed or self._open_room <= 0 or batch.count >= MAX_BATCH_WRITES:
            self._seal()
        elif outcome is not None or self._blocked:
            self._hurry()

    def _hurry(self) -> None:
        """Ends the open batch's linger. It still takes writes until the sender is free for it."""
        if self._open is not None and self._open.due:
            self._work.notify()
            self._open.due = 0

    def _seal(self) -> None:
        """Ends the open batch's linger, and sends later writes to a new batch."""
        self._hurry()
        self._open = None

    def _wake_sender(self) -> None:
        if self.thread is None:
            _process.ensure_exit_hook()
            thread = threading.Thread(target=self._run_sender, name=f"mergeq-{self._name}", daemon=True)
            thread.start()
            self.thread = thread
        self._work.notify()

    def _admit(self) -> None:
        """Sets room aside for the blocked callers, in order, as far as it goes."""
        while self._blocked:
            turn, size = next(iter(self._blocked.items()))
            if not self._has_room(size):
                self._hurry()  # Lingering would only keep the caller waiting.
                return
            del self._blocked[turn]
            self._admitted[turn] = size
            self._used += size
            turn.finish()

    def _release_room(self, turn: Waiter) -> None:
        if turn in self._admitted:
            self._used -= self._admitted[turn]
            del self._admitted[turn]
        self._admit()

    def _finish_after(self, waiter: Waiter, number: float) -> None:
        if self.stopped.is_set() or not (self._batches or self._to_report or self._sender_busy):
            waiter.finish()
            return
        self._hurry()
        self._flushes[waiter] = number

    def _await_job(self) -> Batch | WriteError | None:
        idle = False
        while not self.stopped.is_set():
            if self._to_report:
                return self._to_report.popleft()
            self._finish_flushes()
            if self._batches:
                batch = self._batches[0]
                linger = batch.due - time.monotonic()
                if linger <= 0:
                    if batch is self._open:
                        self._open = None
                    return batch
                self._work.wait(as_timeout(linger))
            elif idle or self._closed:
                return None
            else:
                idle = not self._work.wait(IDLE_SECONDS)
        return None

    def _finish_flushes(self) -> None:
        for waiter, number in list(self._flushes.items()):
            if not self._batches or number < self._batches[0].number:
                del self._flushes[waiter]
                waiter.finish()

    def _replace_first(self, *replacements: Batch) -> Batch:
        batch = self._batches.popleft()
        self._batches.extendleft(reversed(replacements))
        self._used += sum(len(other.body) for other in replacements) - len(batch.body)
        self._admit()
        return batch

    def _tell_waiter(self, waiter: Waiter | None, text: str, cause: Exception, outcome_unknown: bool) -> bool:
        """Gives a write's failure to its caller, and returns whether one was waiting."""
        if waiter is None or waiter.abandoned:
            return False
        waiter.finish(self.write_error([text], cause, outcome_unknown))
        return True

    def _take_unhandled(self) -> tuple[int, WriteError | None]:
        taken = self._unhandled, self._first_unhandled
        self._unhandled = 0
        self._first_unhandled = None
        return taken

    def _give_up(self) -> CloseError:
        """Empties the buffer, and returns the error that holds its writes."""
        unsent: list[str] = []
        unknown: list[str] = []
        while self._to_report:
            failure = self._to_report.popleft()
            (unknown if failure.outcome_unknown else unsent).extend(failure.writes)
        while self._batches:
            batch = self._replace_first()
            texts = batch.texts()
            (unknown if batch.in_doubt else unsent).extend(texts)
            for index, waiter in batch.waiters.items():
                self._tell_waiter(waiter, texts[index], self._closed_error(), batch.in_doubt)

        failed, first = self._take_unhandled()
        message = (
            f"the writer for {self._name} did not close in time: "
            f"{count_writes(len(unsent))} not sent, and {len(unknown)} of unknown outcome"
        )
        if failed:
            message += f"; {failed} had failed before"
        return CloseError(message, unsent=unsent, unknown=unknown, failed=failed, first=first)
