"""Batches, the bounded buffer, waiting, callbacks and closing."""

import asyncio
import contextlib
import gc
import io
import logging
import pickle
import random
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from scripted import CUT, PATIENCE, ServerTest, invalid, problem, texts

import mergeq


class WriterTest(ServerTest):
    def background(self, function, *args, **kwargs):
        executor = ThreadPoolExecutor(1)
        self.addCleanup(executor.shutdown, wait=False)
        return executor.submit(function, *args, **kwargs)


class BatchTest(WriterTest):
    def test_the_request(self):
        write = {"n": 1}
        with self.writer() as writer:
            writer.write(write)
            write["n"] = 2
            writer.write(write)
        (request,) = self.server.requests
        self.assertEqual((request.method, request.path), ("POST", "/v1/tables/t/writes"))
        self.assertEqual(request.query, {"errors": ["all"]})
        self.assertEqual(request.body, b'{"n":1}\n{"n":2}\n')
        self.assertEqual(request.headers["Authorization"], "Bearer s3cret")
        self.assertRegex(request.key, "^[0-9a-f]{32}$")

    def test_a_batch_goes_unasked_at_its_size_count_or_linger(self):
        for options, count in [({"batch_bytes": 24}, 3), ({}, 10_000), ({"linger": 0.01}, 1), ({"linger": 0}, 1)]:
            with self.subTest(options):
                held = self.hold()
                writer = self.writer(**options)
                for _ in range(count):
                    writer.write({"n": 1})
                held.await_arrival()
                self.assertEqual(len(self.server.batches[-1]), count)

    def test_a_batch_never_exceeds_its_size_unless_it_is_one_write(self):
        self.send(1, 2, 3, 10**30, 4, batch_bytes=20)
        self.assertEqual(self.server.batches, [[1, 2], [3], [10**30], [4]])
        self.assertEqual(len({request.key for request in self.server.requests}), 4)
        self.assertEqual(len({request.port for request in self.server.requests}), 1)

    def test_writes_gather_behind_the_request_in_flight(self):
        held = self.hold()
        writer = self.writer(linger=0)
        writer.write({"n": 1})
        held.await_arrival()
        added = self.when_called("try_add")
        waits = []
        for number in (2, 3):
            waits.append(self.background(writer.write_and_wait, {"n": number}))
            added()
        self.assertFalse(any(wait.done() for wait in waits))
        held.release()
        for wait in waits:
            wait.result(PATIENCE)
        self.assertEqual(self.server.batches, [[1], [2, 3]])

    def test_flush_does_not_wait_for_later_writes(self):
        first, second = self.hold(), self.hold()
        writer = self.writer()
        writer.write({"n": 1})
        flush = self.background(writer.flush)
        first.await_arrival()
        writer.write({"n": 2})
        later_flush = self.background(writer.flush)
        self.assertFalse(flush.done())
        first.release()
        flush.result(PATIENCE)
        second.await_arrival()
        self.assertFalse(later_flush.done())

    def test_threads_keep_their_order_through_a_small_buffer_and_failures(self):
        chance = random.Random(1)
        queued = {}

        def answer(request):
            if chance.random() < 0.1:
                return problem(503, queued="no")
            queued[request.key] = request.numbers
            return CUT if chance.random() < 0.1 else receipt

        def produce(thread):
            for i in range(300):
                (writer.write if i % 50 else writer.write_and_wait)({"n": [thread, i]})

        receipt, self.server.default = self.server.default, answer
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-5)
        with self.writer(buffer_bytes=800, batch_bytes=300) as writer, ThreadPoolExecutor(8) as pool:
            list(pool.map(produce, range(8)))
        writes = [write for batch in queued.values() for write in batch]
        for thread in range(8):
            self.assertEqual([i for owner, i in writes if owner == thread], list(range(300)))

    def test_options_out_of_range(self):
        for options in ({"batch_bytes": 0}, {"buffer_bytes": -1}, {"linger": float("nan")}, {"retry_for": -1}):
            with self.subTest(options), self.assertRaisesRegex(ValueError, next(iter(options))):
                self.client.writer("t", **options)
        forever = float("inf")
        self.send(1, linger=forever, retry_for=forever, close_timeout=forever).close()
        self.assertEqual(self.server.numbers, [1])

    @mock.patch("mergeq._buffer.IDLE_SECONDS", 0.001)
    def test_an_idle_writer_has_no_thread_and_can_be_collected(self):
        writer = self.client.writer("idle")
        for number in (1, 2):
            writer.write_and_wait({"n": number})
            for thread in threading.enumerate():
                if thread.name == "mergeq-idle":
                    thread.join(PATIENCE)
        sender = weakref.ref(writer._sender)
        del writer
        gc.collect()
        self.assertIsNone(sender())
        self.assertEqual(self.server.numbers, [1, 2])


class FullBufferTest(WriterTest):
    def setUp(self):
        super().setUp()
        self.held = self.hold()
        self.full = self.writer(buffer_bytes=20)
        self.full.write({"n": 1})
        self.full.write({"n": 2})

    def test_a_timeout_takes_nothing_and_the_batch_in_flight_counts(self):
        for method in (self.full.write, self.full.write_and_wait):
            with self.assertRaises(mergeq.BufferFullError):
                method({"n": 3}, timeout=0)
            self.held.await_arrival()
        self.held.release()
        self.full.write({"n": 4})
        self.full.close()
        self.assertEqual(self.server.numbers, [1, 2, 4])

    def test_a_write_larger_than_the_buffer_keeps_its_turn(self):
        blocked = self.when_called("request_room")
        waits = []
        for number in (10**30, 3):
            waits.append(self.background(self.full.write, {"n": number}))
            blocked()
        self.held.release()
        for wait in waits:
            wait.result(PATIENCE)
        self.full.close()
        self.assertEqual(self.server.batches, [[1, 2], [10**30], [3]])

    def test_close_refuses_those_who_wait_for_room(self):
        blocked = self.when_called("request_room")
        wait = self.background(self.full.write, {"n": 3})
        blocked()
        close = self.background(self.full.close)
        self.assertIsInstance(wait.exception(PATIENCE), mergeq.ClosedError)
        self.held.release()
        close.result(PATIENCE)
        self.assertEqual(self.server.numbers, [1, 2])


class InterruptTest(WriterTest):
    def interrupt(self, function, *args):
        with mock.patch("mergeq._sender.ThreadWaiter.wait", side_effect=KeyboardInterrupt):
            self.assertRaises(KeyboardInterrupt, function, *args)

    def test_each_wait_leaves_the_writer_sound(self):
        held = self.hold(invalid(0))
        writer = self.writer(buffer_bytes=8)
        self.interrupt(writer.write_and_wait, {"n": 1})
        self.interrupt(writer.write, {"n": 2})
        self.interrupt(writer.flush)
        held.release()
        writer.write({"n": 3}, timeout=PATIENCE)
        self.interrupt(writer.close)
        writer.close()
        self.assertEqual(self.server.numbers, [1, 3])
        self.assert_failed(([1], False))


class FailureTest(WriterTest):
    def test_a_waiting_caller_gets_only_its_own_error(self):
        self.server.script = [invalid(0), invalid(1)]
        writer = self.writer()
        writer.write({"n": 1})
        writer.write({"n": 2})
        with self.assertRaises(mergeq.WriteError) as raised:
            writer.write_and_wait({"n": 3})
        self.assertEqual((raised.exception.writes, raised.exception.cause.detail), (texts(3), "reason 1"))
        writer.flush()
        self.server.script = [invalid(0)]
        writer.write({"n": 4})
        writer.write_and_wait({"n": 5})
        self.assert_failed(([1], False), ([4], False))

    def test_a_failure_goes_to_the_callback_once_its_caller_has_given_up(self):
        held = self.hold(problem(403))
        writer = self.writer()
        with self.assertRaises(mergeq.StillSendingError):
            writer.write_and_wait({"n": 1}, timeout=0)
        with self.assertRaises(mergeq.StillSendingError):
            writer.flush(timeout=0)
        held.release()
        writer.flush()
        self.assert_failed(([1], False))

    def test_without_a_callback_failures_are_logged_and_raised_once(self):
        for finish in (mergeq.Writer.flush, mergeq.Writer.close):
            self.server.script = [invalid(1), problem(403, "forbidden")]
            writer = self.writer(on_error=None)
            for number in (777, 778, 779):
                writer.write({"n": number})
            with self.assertLogs("mergeq") as logs, self.assertRaises(mergeq.FlushError) as raised:
                finish(writer)
            self.assertEqual((raised.exception.failed, raised.exception.first.writes), (3, texts(778)))
            self.assertEqual(
                [record.getMessage() for record in logs.records],
                ["1 write to t: not queued: HTTP 422 invalid_write", "2 writes to t: not queued: HTTP 403 forbidden"],
            )
            finish(writer)

    def test_errors_survive_pickling(self):
        self.server.script = [invalid(0)]
        with self.assertRaises(mergeq.FlushError) as raised:
            self.send(1, on_error=None)
        copy = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual(
            (str(copy), copy.first.writes, copy.first.cause.status), (str(raised.exception), texts(1), 422)
        )

    def test_a_callback_that_raises_or_waits_leaves_the_failure_for_flush(self):
        callbacks = [
            lambda _: sys.exit(),
            lambda _: writer.flush(),
            lambda _: writer.write_and_wait({"n": 9}),
            lambda _: asyncio.sleep(0),  # Nothing would ever run this coroutine.
        ]
        for callback in callbacks:
            self.server.script = [invalid(0)]
            writer = self.writer(on_error=callback)
            writer.write({"n": 1})
            with self.assertLogs("mergeq"), self.assertRaises(mergeq.FlushError):
                writer.flush(timeout=PATIENCE)
            writer.write_and_wait({"n": 2})
        self.assertEqual(self.server.numbers, [1, 2] * len(callbacks))

    def test_a_log_handler_that_raises_stops_neither_retries_nor_the_writer(self):
        self.server.script = [problem(503), invalid(0)]
        with (
            mock.patch.object(logging.NullHandler, "handle", side_effect=OSError) as handle,
            contextlib.redirect_stderr(io.StringIO()) as stderr,
            self.assertRaises(mergeq.FlushError) as raised,
        ):
            self.send(1, 2, on_error=None)
        self.assertEqual((raised.exception.failed, handle.call_count), (1, 2))
        self.assertEqual(self.server.batches, [[1, 2], [1, 2], [2]])
        self.assertIn("1 write to t: not queued", stderr.getvalue())

    def test_a_callback_may_write_past_a_full_buffer_and_during_close(self):
        self.server.script = [invalid(0)]
        with self.writer(buffer_bytes=8, on_error=lambda _: [writer.write({"n": n}) for n in (2, 3)]) as writer:
            writer.write({"n": 1})
        self.assertEqual(self.server.numbers, [1, 2, 3])

    def test_a_callback_may_close(self):
        self.server.script = [invalid(0)]
        writer = self.writer(batch_bytes=16, on_error=lambda _: writer.close())
        writer.write({"n": 1})
        writer.write({"n": 2})
        writer.flush(timeout=PATIENCE)
        self.assertRaises(mergeq.ClosedError, writer.write, {"n": 3})
        self.assertEqual(self.server.batches, [[1, 2], [2]])


class CloseTest(WriterTest):
    def test_writing_after_close_fails_and_closing_twice_does_not(self):
        writer = self.writer()
        writer.write({"n": 1})
        writer.close()
        writer.close()
        self.assertRaises(mergeq.ClosedError, writer.write, {"n": 2})
        self.assertRaises(mergeq.ClosedError, writer.write_and_wait, {"n": 2})
        self.assertEqual(self.server.numbers, [1])

    def test_the_deadline_tells_unsent_from_unknown_and_ends_every_wait(self):
        held = self.hold()
        writer = self.writer()
        writer.write({"n": 1})
        in_flight = self.background(writer.write_and_wait, {"n": 2})
        held.await_arrival()
        added, flushing = self.when_called("try_add"), self.when_called("request_flush")
        behind = self.background(writer.write_and_wait, {"n": 3})
        added()
        flush = self.background(writer.flush)
        flushing()
        thread = writer._sender.buffer.thread

        with self.assertRaises(mergeq.CloseError) as raised:
            writer.close(timeout=0)
        self.assertEqual((raised.exception.unknown, raised.exception.unsent), (texts(1, 2), texts(3)))
        self.assertTrue(in_flight.exception(PATIENCE).outcome_unknown)
        self.assertFalse(behind.exception(PATIENCE).outcome_unknown)
        self.assertIsInstance(flush.exception(PATIENCE), mergeq.CloseError)
        thread.join(PATIENCE / 2)
        self.assertFalse(thread.is_alive())
        writer.close()
        self.assertEqual((self.server.numbers, self.failures), ([1, 2], []))

    def test_writes_to_a_server_that_is_down_are_unsent(self):
        writer = self.writer(mergeq.Client(self.dead_url()), close_timeout=0.02)
        with self.assertRaises(mergeq.CloseError) as raised, writer:
            writer.write({"n": 1})
        self.assertEqual((raised.exception.unknown, raised.exception.unsent), ([], texts(1)))
