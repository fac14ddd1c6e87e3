"""The calls, and the connections that they share with writers."""

import pathlib
import re
import ssl
import subprocess
import tempfile
import traceback
import typing
import unittest
from datetime import date
from decimal import Decimal

from scripted import CUT, PATIENCE, Answer, ServerTest, problem

import mergeq

DEPTH = Answer(200, {"state": "ok"})


def page(*rows, next=None):
    return Answer(200, {"rows": list(rows), "next": next})


class CallTest(ServerTest):
    def test_requests(self):
        self.server.default = Answer(200, {"name": "t", "writes": 1, "state": "ok", "rows": [], "next": None})
        client = mergeq.Client(self.server.url + "/under/")
        client.declare_table("t", {"key": []}, force=True)
        client.declare_stream("s", {})
        client.update("t", max_records=5, dry_run=True)
        client.depth("a/b?c")
        client.row("t", "a&é", "", 2**63, date(2027, 1, 2), False, Decimal("1.50"), pending=True)
        client.page("t", columns=["a,b", 'c"'], limit=3, cursor="x+")
        key = ["a&é", "", "9223372036854775808", "2027-01-02", "false", "1.50"]
        self.assertEqual(
            [(r.method, r.path.removeprefix("/under/v1"), r.query) for r in self.server.requests],
            [
                ("PUT", "/tables/t", {"force": ["true"]}),
                ("PUT", "/streams/s", {}),
                ("POST", "/tables/t/update", {"max_records": ["5"], "dry_run": ["true"]}),
                ("GET", "/tables/a%2Fb%3Fc/depth", {}),
                ("GET", "/tables/t/rows", {"key": key, "pending": ["true"], "limit": ["2"]}),
                ("GET", "/tables/t/rows", {"columns": ['"a,b","c"""'], "limit": ["3"], "cursor": ["x+"]}),
            ],
        )
        self.assertEqual(self.server.requests[0].body, b'{"key":[]}\n')
        self.assertNotIn("Authorization", self.server.requests[0].headers)

    def test_rows_follow_the_cursor_with_the_same_key(self):
        self.server.script = [page({"n": 1}, next="c"), page({"n": 2})]
        self.assertEqual(list(self.client.rows("t", "a")), [{"n": 1}, {"n": 2}])
        self.assertEqual(self.server.requests[1].query, {"key": ["a"], "cursor": ["c"], "limit": ["1000"]})

    def test_row(self):
        self.server.script = [page({"n": 1}), page(), page({"n": 1}, {"n": 2}), page({"n": 1}, next="c")]
        self.assertEqual(self.client.row("t", "a"), {"n": 1})
        self.assertIsNone(self.client.row("t", "a"))
        for _ in ("two rows", "a page that ends after one large row"):
            self.assertRaisesRegex(ValueError, "whole key", self.client.row, "t", "a")
        for key in ((), (None,), (("a", "b"),)):
            self.assertRaises(TypeError, self.client.row, "t", *key)

    def test_a_refusal_is_typed(self):
        self.server.script = [problem(429, "busy", {"Retry-After": "3"})]
        with self.assertRaises(mergeq.ProblemError) as raised:
            self.client.depth("t")
        error = raised.exception
        self.assertEqual((error.status, error.code, error.detail, error.retry_after), (429, "busy", "the detail", 3))

    def test_the_token_never_shows(self):
        self.server.script = [Answer(400, b"Bearer s3cret"), Answer(200, b"Bearer s3cret"), CUT]
        url, token = self.server.url, "s3cret"
        shown = [repr(self.client), repr(self.writer())]
        for call in [
            *[lambda: mergeq.Client(url, token=token).depth("t")] * 3,
            lambda: mergeq.Client(url, token=token + "\n"),
            lambda: mergeq.Client(f"http://{token}@127.0.0.1"),
            lambda: mergeq.Client(f"{url}?token={token}"),
        ]:
            try:
                call()
            except (mergeq.Error, ValueError):
                shown.append(traceback.format_exc())
        self.assertEqual(len(shown), 8)
        self.assertNotIn(token, "".join(shown))


class ConnectionTest(ServerTest):
    def test_a_connection_that_was_closed_while_idle_is_not_used(self):
        self.server.script = [Answer(then_close=True), problem(403)]
        writer = self.send(1)
        self.server.closed_connections.get(timeout=PATIENCE)
        writer.write({"n": 2})
        writer.flush()
        self.assert_failed(([2], False))  # A try on the old connection would have left it in doubt.

    def test_a_connection_that_closes_just_as_it_is_reused_is_replaced(self):
        self.server.script = [DEPTH, CUT, DEPTH, CUT, Answer()]
        self.client.depth("t")
        self.assertEqual(self.client.depth("t"), {"state": "ok"})
        self.send(1, retry_for=0)
        self.assert_failed()

    def test_a_call_that_may_have_changed_something_is_not_repeated(self):
        def die(_):
            self.server.stop()
            return CUT

        self.server.script = [DEPTH, die]
        self.client.depth("t")
        with self.assertRaises(mergeq.NoAnswerError) as raised:
            self.client.update("t")
        self.assertTrue(raised.exception.sent)  # A second try would have found no server, and said otherwise.

    def test_an_interim_answer_is_not_a_refusal(self):
        self.server.script = [Answer(103, b"")]
        self.send(1)
        self.assert_failed()
        first, second = self.server.requests
        self.assertEqual(first.key, second.key)
        self.assertNotEqual(first.port, second.port)  # The final answer is still due on the first connection.

    def check_early_answers(self, server, client):
        for status in (401, 413):
            with self.subTest(status):
                self.failures.clear()
                server.script = [Answer(status, b"no", early=True)]
                self.send("x" * (15 << 20), client=client)
                self.assertEqual([(f.cause.status, f.outcome_unknown) for f in self.failures], [(status, False)])

    def test_an_early_answer_is_heard(self):
        self.check_early_answers(self.server, self.client)

    def test_https(self):
        with tempfile.TemporaryDirectory() as folder:
            certificate, key = f"{folder}/cert.pem", f"{folder}/key.pem"
            command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 1"
            more = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
            subprocess.run(command.split() + more, check=True, capture_output=True)
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate, key)
            server = self.start_server(tls)
            trusting = mergeq.Client(server.url, ca_file=certificate)
            wrong_name = mergeq.Client(server.url.replace("127.0.0.1", "localhost"), ca_file=certificate)

        self.send(1, client=mergeq.Client(server.url))
        self.send(2, client=wrong_name)
        self.send(3, 4, client=trusting, batch_bytes=8)
        self.assert_failed(([1], False), ([2], False))
        self.assertTrue(all(failure.cause.untrusted for failure in self.failures))
        self.assertEqual(server.numbers, [3, 4])
        self.assertEqual(len({request.port for request in server.requests}), 1)
        self.check_early_answers(server, trusting)


class AnswerTypeTest(unittest.TestCase):
    def test_the_types_have_the_fields_of_the_api(self):
        api = (pathlib.Path(__file__).parents[3] / "httpapi/openapi.yaml").read_text().partition("\n  schemas:\n")[2]

        def schema(name):
            text = re.search(rf"^    {name}:\n((?:      .*\n)+)", api, re.MULTILINE)[1]
            base = re.search(r"allOf:.*?schemas/(\w+)", text, re.DOTALL)
            return text + (schema(base[1]) if base else "")

        answers = [kind for kind in vars(mergeq).values() if typing.is_typeddict(kind)]
        self.assertIn(mergeq.Report, answers)
        for answer in answers:
            with self.subTest(answer.__name__):
                text = schema(answer.__name__)
                required = re.search(r"required: \[(.*)\]", text)[1].split(", ")
                self.assertEqual(answer.__required_keys__, set(required))
                self.assertLessEqual(answer.__optional_keys__, set(re.findall(r"^ +(\w+):", text, re.MULTILINE)))
