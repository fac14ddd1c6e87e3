"""Retries, doubt, bad writes and batches that are too large."""

import email.utils
import time
from unittest import mock

from scripted import CUT, PATIENCE, Answer, ServerTest, invalid, problem

import mergeq


class RetryTest(ServerTest):
    def pauses(self, answers, **options):
        """Returns the pauses that a writer takes after these answers, without taking them."""
        self.server.script = answers
        writer = self.writer(**options)
        with mock.patch.object(writer._sender.buffer.stopped, "wait", return_value=False) as wait:
            writer.write({"n": 1})
            writer.flush(timeout=PATIENCE)
        return [call.args[0] for call in wait.call_args_list]

    def test_what_may_pass_is_retried_under_one_key_and_logged_once(self):
        truncated = Answer(202, b"{", {"Content-Length": 99}, then_close=True)
        portals = [Answer(200, b"<html>"), Answer(200, {"accepted": True, "offsets": []}), Answer(200, [])]
        answers = [CUT, problem(408), problem(429), problem(503), Answer(502, b"<html>"), truncated, *portals]
        with self.assertLogs("mergeq") as logs:
            self.pauses(list(answers))
        self.assertEqual(self.server.batches, [[1]] * (len(answers) + 1))
        self.assertEqual(len({request.key for request in self.server.requests}), 1)
        self.assertRegex("\n".join(logs.output), "^WARNING:mergeq:retrying 1 write to t: no answer.*$")
        self.assert_failed()

    def test_pauses_grow_from_100_ms_to_5_s_with_jitter(self):
        with mock.patch("mergeq._sender.FIRST_PAUSE", 0.1):
            pauses = self.pauses([problem(503)] * 10)
        self.assertTrue(0.1 <= pauses[0] <= 0.15, pauses)
        self.assertEqual(pauses[:6], sorted(pauses[:6]))
        self.assertTrue(all(3 < pause <= 5 for pause in pauses[6:]), pauses)
        self.assertEqual(len(set(pauses)), 10)

    def test_retry_after(self):
        headers = ["7", "9999", email.utils.formatdate(time.time() + 9999, usegmt=True), "soon", "-1"]
        pauses = self.pauses([problem(429, headers={"Retry-After": header}) for header in headers])
        self.assertEqual([round(pause) for pause in pauses], [7, 60, 60, 0, 0])

    def test_retrying_ends(self):
        self.server.default = problem(503, queued="no")
        self.send(1, retry_for=0.02)
        self.assert_failed(([1], False))

    def test_no_try_follows_a_sleep_of_the_machine_past_the_retry_time(self):
        held = self.hold(CUT)
        writer = self.writer(linger=0)
        writer.write({"n": 1})
        held.await_arrival()
        with mock.patch("time.time", return_value=time.time() + 13 * 3600):
            held.release()
            writer.flush(timeout=PATIENCE)
        self.assert_failed(([1], True))

    def test_a_frozen_server_times_out(self):
        self.hold()
        self.send(1, client=mergeq.Client(self.server.url, timeout=0.1), retry_for=0)
        self.assert_failed(([1], True))

    def test_a_refusal_or_redirect_fails_its_batch_and_the_writer_goes_on(self):
        redirect = Answer(307, b"", {"Location": self.server.url + "/elsewhere"})
        self.server.script = [problem(404, "not_found"), redirect]
        self.send(1, 2, 3, 4, 5, batch_bytes=16)
        self.assert_failed(([1, 2], False), ([3, 4], False))
        self.assertEqual([(f.cause.status, f.cause.code) for f in self.failures], [(404, "not_found"), (307, "")])
        self.assertEqual(self.server.batches, [[1, 2], [3, 4], [5]])

    def test_doubt_outlasts_later_answers(self):
        for first, unknown in [
            (CUT, True),
            (Answer(200, b"<html>"), True),
            (Answer(504, b""), True),
            (problem(503, queued="unknown"), True),
            (problem(503, queued="no"), False),
            (problem(429), False),
        ]:
            with self.subTest(first):
                self.failures.clear()
                self.server.script = [first, problem(503, queued="no"), problem(401)]
                self.send(1)
                self.assert_failed(([1], unknown))

    def test_a_refused_connection_leaves_no_doubt(self):
        self.send(1, client=mergeq.Client(self.dead_url()), retry_for=0)
        self.assert_failed(([1], False))


class BadWriteTest(ServerTest):
    def test_the_rest_goes_under_the_same_key(self):
        self.server.script = [CUT, invalid(3, 1, 1), invalid(0, status=400), problem(403)]
        self.send(0, 1, 2, 3, 4)
        self.assertEqual(self.server.batches[2:], [[0, 2, 4], [2, 4]])
        self.assertEqual(len({request.key for request in self.server.requests}), 1)
        self.assert_failed(([1], False), ([3], False), ([0], False), ([2, 4], True))
        cause = self.failures[1].cause
        self.assertEqual((cause.code, cause.detail, cause.problem["column"]), ("invalid_write", "reason 3", "n"))

    def test_an_answer_without_a_list_names_one_write(self):
        self.server.script = [problem(422, index=2, envelope=0), problem(422, index=1)]
        self.send(0, 1, 2)
        self.assert_failed(([0], False), ([2], False))
        self.assertEqual(self.server.batches[-1], [1])

    def test_an_answer_that_names_no_write_fails_the_batch(self):
        for answer in (problem(422), invalid(2, -1, True), problem(422, invalid=[None]), problem(409, index=0)):
            with self.subTest(answer):
                self.failures.clear()
                self.server.script = [answer]
                self.send(1, 2)
                self.assert_failed(([1, 2], False))

    def test_nothing_is_sent_once_all_are_bad(self):
        self.server.script = [invalid(0, 1)]
        self.send(1, 2)
        self.assertEqual(self.server.batches, [[1, 2]])

    def test_characters_that_python_takes_for_line_breaks_do_not_shift_the_indexes(self):
        self.server.script = [invalid(1)]
        self.send("\u2028\x85\x0b\r", 2)
        self.assert_failed(([2], False))


class TooLargeTest(ServerTest):
    def setUp(self):
        super().setUp()
        self.server.default = lambda request: Answer(413, b"<html>") if len(request.body) > 20 else Answer()

    def test_halves_go_under_new_keys_and_the_size_is_remembered(self):
        writer = self.writer()
        for number in (1, 2, 3):
            writer.write({"n": number})
        writer.write_and_wait({"n": 4})
        self.assertEqual(self.server.batches, [[1, 2, 3, 4], [1, 2], [3, 4]])
        for number in (5, 6, 7):
            writer.write({"n": number})
        writer.close()
        self.assertEqual(self.server.batches[3:], [[5, 6], [7]])
        self.assertEqual(len({request.key for request in self.server.requests}), 5)

    def test_one_write_alone_is_a_bad_write(self):
        self.send(1, 10**30, 2)
        self.assert_failed(([10**30], False))
        self.assertEqual([r.numbers for r in self.server.requests if len(r.body) <= 20], [[1], [2]])

    def test_a_cut_connection_does_not_prevent_halving(self):
        self.server.script = [CUT]
        self.send(1, 2, 3, 4)
        self.assertEqual(self.server.batches[2:], [[1, 2], [3, 4]])

    def test_a_batch_that_reached_the_queue_is_never_halved(self):
        self.server.script = [problem(503, queued="unknown")]
        self.send(1, 2, 3, 4)
        self.assert_failed(([1, 2, 3, 4], True))
