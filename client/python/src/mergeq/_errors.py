"""The package's exceptions.

Every argument but the message has a default. That lets pickle rebuild them, as multiprocessing does
with an exception from a child, and keeps the writes out of their repr.
"""

from collections.abc import Mapping, Sequence
from typing import Any


class Error(Exception):
    """The base of this package's exceptions."""


class ProblemError(Error):
    """The server, or a proxy before it, answered with something other than a success."""

    def __init__(
        self, detail: str, *, status: int = 0, problem: Mapping[str, Any] | None = None, retry_after: float = 0
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.problem = problem or {}
        """The whole problem document. It is empty if the answer was not mergeq's."""
        self.code: str = self.problem.get("code", "")
        """The stable name of the cause, such as "not_found"."""
        self.retry_after = retry_after
        """The seconds that the answer asked to wait, or 0."""

    def __str__(self) -> str:
        return f"{describe_without_values(self)}: {self.detail}"


class NoAnswerError(Error):
    """A request got no answer, or a success that was not mergeq's."""

    def __init__(self, message: str, *, sent: bool = True, stale: bool = False, untrusted: bool = False) -> None:
        super().__init__(message)
        self.sent = sent
        """Whether a connection was made, so that the server may have acted on the request."""
        self.stale = stale
        """Whether it failed on a kept-alive connection, which the server may just have closed as idle."""
        self.untrusted = untrusted
        """Whether the server's certificate failed verification."""


class WriteError(Error):
    """Some writes failed, and the writer has given them up."""

    def __init__(
        self, message: str, *, writes: Sequence[str] = (), cause: Exception | None = None, outcome_unknown: bool = False
    ) -> None:
        super().__init__(message)
        self.writes = list(writes)
        """The JSON text of each write."""
        self.cause = cause
        """Usually a ProblemError or a NoAnswerError."""
        self.outcome_unknown = outcome_unknown
        """Whether the writes may be queued all the same. Writing them again could then count them twice."""
        self.__cause__ = cause


class FlushError(Error):
    """Writes have failed since the last flush, and no `on_error` took them."""

    def __init__(self, message: str, *, failed: int = 0, first: WriteError | None = None) -> None:
        super().__init__(message)
        self.failed = failed
        """The number of such writes."""
        self.first = first
        """The first such failure."""
        self.__cause__ = first


class CloseError(FlushError):
    """A writer's close reached its deadline. `failed` and `first` cover what had failed before that."""

    def __init__(
        self,
        message: str,
        *,
        unsent: Sequence[str] = (),
        unknown: Sequence[str] = (),
        failed: int = 0,
        first: WriteError | None = None,
    ) -> None:
        super().__init__(message, failed=failed, first=first)
        self.unsent = list(unsent)
        """The JSON text of each write that is certainly not queued, in order."""
        self.unknown = list(unknown)
        """The JSON text of each write that may be queued, in order."""


class ClosedError(Error):
    """The writer is closed, so it did not take the write."""


class BufferFullError(Error, TimeoutError):
    """The buffer had no room within the timeout, so the writer did not take the write."""


class StillSendingError(Error, TimeoutError):
    """A wait for durability reached its timeout. The writer goes on sending, so do not write the same again."""


def describe_without_values(cause: Exception | None) -> str:
    """Describes a cause for the log. A problem's detail is left out, since it may quote a write."""
    if isinstance(cause, ProblemError):
        return f"HTTP {cause.status} {cause.code}".rstrip()
    if isinstance(cause, Error):
        return str(cause)
    return type(cause).__name__


def describe_failure(count: int, name: str, outcome_unknown: bool, cause: str) -> str:
    outcome = "outcome unknown" if outcome_unknown else "not queued"
    return f"{count_writes(count)} to {name}: {outcome}: {cause}"


def count_writes(count: int) -> str:
    return "1 write" if count == 1 else f"{count} writes"
