"""A loopback HTTP server that answers as a test tells it to, and the base class of the tests that use it."""

import contextlib
import json
import logging
import queue
import socket
import socketserver
import threading
import unittest
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import mergeq

PATIENCE = 30  # The seconds after which a wait has failed. No passing test waits so long.
NEVER = 3600  # A linger that does not end within a test.


@dataclass
class Answer:
    status: int = 202
    body: object = field(default_factory=lambda: {"accepted": 1, "offsets": []})
    headers: dict = field(default_factory=dict)
    early: bool = False  # Answer without reading the body, and close.
    then_close: bool = False  # Close afterwards, without having said so.


CUT = Answer(status=0)  # Read the request, and close without an answer.


def problem(status, code="some_code", headers=None, **fields):
    return Answer(status, {"status": status, "code": code, "detail": "the detail", **fields}, headers or {})


def invalid(*indexes, status=422):
    entries = [{"index": index, "column": "n", "reason": f"reason {index}"} for index in indexes]
    return problem(status, "invalid_write", invalid=entries, index=0)


class Held:
    """An answer that is held back until the test releases it."""

    def __init__(self, answer=None):
        self.answer = answer or Answer()
        self.arrived = threading.Event()
        self.released = threading.Event()

    def await_arrival(self):
        assert self.arrived.wait(PATIENCE), "no request arrived"

    def release(self):
        self.released.set()

    def __call__(self, request):
        self.arrived.set()
        self.released.wait(PATIENCE)
        return self.answer


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    port: int

    @property
    def key(self):
        return self.headers["Idempotency-Key"]

    @property
    def numbers(self):
        return [json.loads(line)["n"] for line in self.body.splitlines()]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        answer = self.server.script.pop(0) if self.server.script else self.server.default
        early = getattr(answer, "early", False)
        body = b"" if early else self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        request = Request(self.command, url.path, parse_qs(url.query, True), self.headers, body, self.client_address[1])
        self.server.requests.append(request)
        if callable(answer):
            answer = answer(request)
        self.close_connection = answer is CUT or early or answer.then_close
        if answer is CUT:
            return
        text = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(text), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PUT = serve

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    """Each request takes the next answer of `script`, or else `default`. An answer may be a function of the request."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.script = []
        self.default = Answer()
        self.requests = []
        self.closed_connections = queue.SimpleQueue()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def close_request(self, request):
        super().close_request(request)
        self.closed_connections.put(None)

    def handle_error(self, request, client_address):
        pass  # Clients hang up on purpose.

    def stop(self):
        self.shutdown()
        self.server_close()

    @property
    def batches(self):
        return [request.numbers for request in self.requests]

    @property
    def numbers(self):
        return [number for batch in self.batches for number in batch]


def texts(*numbers):
    """Returns the JSON of the writes {"n": number}. With one digit, each takes 8 bytes of the buffer."""
    return [f'{{"n":{number}}}' for number in numbers]


class ServerTest(unittest.TestCase):
    def setUp(self):
        self.server = self.start_server()
        self.client = mergeq.Client(self.server.url, token="s3cret")
        self.addCleanup(self.client.close)
        self.failures = []
        for patch in (
            mock.patch("mergeq._sender.FIRST_PAUSE", 0.001),
            mock.patch.object(logging.getLogger("mergeq"), "handlers", [logging.NullHandler()]),
        ):
            patch.start()
            self.addCleanup(patch.stop)

    def start_server(self, tls=None):
        server = Server(tls)
        self.addCleanup(server.stop)
        return server

    def dead_url(self):
        """Returns the URL of a port that this test holds, and that refuses connections."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{holder.getsockname()[1]}"

    def hold(self, answer=None):
        held = Held(answer)
        self.server.script.append(held)
        self.addCleanup(held.release)
        return held

    def writer(self, client=None, **options):
        writer = (client or self.client).writer("t", **{"linger": NEVER, "on_error": self.failures.append, **options})
        self.addCleanup(self.discard, writer)
        return writer

    def discard(self, writer):
        with contextlib.suppress(mergeq.Error):
            writer.close(timeout=0)

    def send(self, *numbers, **options):
        """Sends the numbers as one batch, and returns the writer."""
        writer = self.writer(**options)
        for number in numbers:
            writer.write({"n": number})
        writer.flush(timeout=PATIENCE)
        return writer

    def when_called(self, method):
        """Returns a function that waits for one more call of a method of the buffer, by a caller who then waits."""
        calls = threading.Semaphore(0)
        original = getattr(mergeq._buffer.Buffer, method)

        def signalling(*args, **kwargs):
            result = original(*args, **kwargs)
            calls.release()
            return result

        patch = mock.patch.object(mergeq._buffer.Buffer, method, signalling)
        patch.start()
        self.addCleanup(patch.stop)
        return lambda: self.assertTrue(calls.acquire(timeout=PATIENCE))

    def assert_failed(self, *expected):
        """Each expected failure is its numbers, and whether their outcome is unknown."""
        self.assertEqual(
            [(failure.writes, failure.outcome_unknown) for failure in self.failures],
            [(texts(*numbers), unknown) for numbers, unknown in expected],
        )
