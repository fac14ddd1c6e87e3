"""HTTP requests to one server, on connections that are kept alive. Redirects are never followed."""

import email.utils
import http.client
import os
import re
import selectors
import socket
import ssl
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from . import _process
from ._errors import NoAnswerError, ProblemError
from ._json import decode_object

CONNECT_TIMEOUT = 10.0
MAX_IDLE_CONNECTIONS = 32

# Unlike select, poll takes any file descriptor, and unlike epoll it needs no descriptor of its own.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

Guard = Callable[[socket.socket], AbstractContextManager[object]]
"""Gives a context that spans a request's use of its socket, from before the first byte is sent."""


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    expect: Mapping[str, type]
    """Fields, with their types, that tell mergeq's answer from that of something else, such as a captive portal."""
    query: Sequence[tuple[str, str]] = ()
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


def route(collection: str, name: str, rest: str = "") -> str:
    """Returns the path of a route under a table or a stream."""
    if not name:
        raise ValueError("the name of a table or stream cannot be empty")
    return f"/v1/{collection}/{quote(name, safe='')}{rest}"


class Transport(_process.Resource):
    """It needs no lock: a connection has one user at a time, and a deque's pop and append are atomic."""

    def __init__(self, url: str, token: str | None, ca_file: str | os.PathLike[str] | None, timeout: float) -> None:
        parts = urlsplit(url)
        # These messages quote neither the URL nor the token, which may hold a secret.
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\x00-\x20]", parts.netloc):
            raise ValueError("the URL must be like http://127.0.0.1:8080")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("the URL cannot have a user, a password or a query; pass a token as token=")
        if token and not re.fullmatch(r"[!-~]+", token):
            raise ValueError("the token has a space, a line break or a character that is not ASCII")
        if ca_file is not None and parts.scheme != "https":
            raise ValueError("ca_file needs an https URL")
        if not timeout > 0:
            raise ValueError("timeout must be positive")

        self.url = url.rstrip("/")
        self._secure = parts.scheme == "https"
        self._host = parts.hostname
        self._port = parts.port or (443 if self._secure else 80)
        self._prefix = quote(parts.path.rstrip("/"), safe="/%")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = as_timeout(timeout)
        self._ca_file = None if ca_file is None else os.path.abspath(ca_file)
        # A bad CA file fails here. The system's certificates are slow to load, so they wait for the first request.
        self._tls = None if ca_file is None else ssl.create_default_context(cafile=self._ca_file)
        self._idle: deque[http.client.HTTPConnection] = deque()
        weakref.finalize(self, _close_all, self._idle).atexit = False  # Writers still send at exit.
        _process.register(self)

    def close_idle(self) -> None:
        _close_all(self._idle)

    def reset(self) -> None:
        self.close_idle()  # This closes the child's descriptors, and sends nothing on the parent's connections.
        self._tls = None  # OpenSSL has locks in it.

    def send(self, request: Request, guard: Guard = nullcontext) -> Any:
        """Makes one try, and returns the answer's object. Raises ProblemError or NoAnswerError."""
        idle = self._take_idle()
        connection = idle or self._connect()
        try:
            with guard(connection.sock):
                response, body = self._exchange(connection, request)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            stale = idle is not None and not isinstance(error, TimeoutError)
            if stale:
                self.close_idle()  # The others have been idle for longer.
            raise NoAnswerError(f"no answer from {self.url}: {_describe(error)}", stale=stale) from None
        except BaseException:
            connection.close()
            raise

        if connection.sock is not None and len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        return self._interpret(request, response, decode_object(body))

    def _take_idle(self) -> http.client.HTTPConnection | None:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            if not _is_readable(connection.sock):
                return connection
            connection.close()  # Nothing is due on an idle connection, so the server has closed it.

    def _connect(self) -> http.client.HTTPConnection:
        timeout = min(self._timeout, CONNECT_TIMEOUT)
        connection: http.client.HTTPConnection
        if self._secure:
            self._tls = self._tls or ssl.create_default_context(cafile=self._ca_file)
            connection = http.client.HTTPSConnection(self._host, self._port, timeout=timeout, context=self._tls)
        else:
            connection = http.client.HTTPConnection(self._host, self._port, timeout=timeout)
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            untrusted = isinstance(error, ssl.SSLCertVerificationError)
            raise NoAnswerError(f"cannot connect to {self.url}: {error}", sent=False, untrusted=untrusted) from error
        connection.sock.settimeout(self._timeout)
        return connection

    def _exchange(
        self, connection: http.client.HTTPConnection, request: Request
    ) -> tuple[http.client.HTTPResponse, bytes]:
        target = self._prefix + request.path
        if request.query:
            target += "?" + urlencode(request.query)
        sent_whole = True
        try:
            connection.request(request.method, target, request.body, {**self._headers, **request.headers})
        except OSError:
            # A server that refuses a request by its headers, as with 401 or 413, may not read the body.
            if not _is_readable(connection.sock):
                raise
            sent_whole = False
        with connection.getresponse() as response:
            body = response.read()
        if response.status < 200:
            # http.client takes an interim answer, such as 103, for the final one. That is still to come.
            raise ConnectionError(f"only the interim answer {response.status}")
        if not sent_whole:
            connection.close()
        return response, body

    def _interpret(self, request: Request, response: http.client.HTTPResponse, answer: dict[str, Any]) -> Any:
        if 200 <= response.status < 300:
            if not _has_fields(answer, request.expect):
                raise NoAnswerError(f"{self.url} answered {response.status}, but not as mergeq does")
            return answer
        retry_after = _parse_retry_after(response.getheader("Retry-After", ""))
        if _has_fields(answer, {"code": str, "detail": str}):
            raise ProblemError(answer["detail"], status=response.status, problem=answer, retry_after=retry_after)
        # A proxy's page is not quoted, since it may repeat the request's headers.
        detail = http.client.responses.get(response.status, "unknown status")
        if 300 <= response.status < 400:
            detail += "; redirects are not followed, so give the client the server's final URL"
        raise ProblemError(detail, status=response.status, retry_after=retry_after)


def as_timeout(seconds: float) -> float:
    """Brings seconds, which may be negative or infinite, into the range that locks and sockets take everywhere."""
    return min(max(0.0, seconds), 24 * 86400.0)


def _close_all(connections: deque[http.client.HTTPConnection]) -> None:
    while True:
        try:
            connections.pop().close()
        except IndexError:
            return


def _is_readable(sock: socket.socket) -> bool:
    with _Selector() as selector:
        selector.register(sock, selectors.EVENT_READ)
        return bool(selector.select(0))


def _has_fields(answer: Mapping[str, Any], fields: Mapping[str, type]) -> bool:
    return all(type(answer.get(name)) is kind for name, kind in fields.items())


def _describe(error: Exception) -> str:
    """The errors of http.client quote what the peer sent, which could be the request with its token."""
    return str(error) if isinstance(error, OSError) else type(error).__name__


def _parse_retry_after(header: str) -> float:
    if re.fullmatch(r"[0-9]+", header.strip()):
        return float(header)
    try:
        return max(0.0, email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
