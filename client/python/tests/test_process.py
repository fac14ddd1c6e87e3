"""Forks and exits, each in an interpreter of its own."""

import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading

from scripted import NEVER, PATIENCE, Answer, ServerTest, invalid, problem

import mergeq

PRELUDE = f"""
import asyncio, gc, multiprocessing, os, signal, sys, threading, mergeq
client = mergeq.Client(sys.argv[1])
writer = client.writer("t", linger={NEVER})
"""


class ProcessTest(ServerTest):
    def run_script(self, script, url=None, status=0):
        environment = {**os.environ, "PYTHONPATH": str(pathlib.Path(mergeq.__file__).parents[1])}
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), url or self.server.url]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertNotIn("Traceback", result.stderr)
        return result

    def test_a_child_shares_no_write_socket_key_or_lock(self):
        self.run_script("""
            writer.write_and_wait({"n": 1})
            writer.write({"n": 2})
            locked, forked = threading.Event(), threading.Event()

            def hold_locks():
                with writer._sender.buffer._lock, mergeq._process._lock:
                    locked.set()
                    forked.wait()

            threading.Thread(target=hold_locks).start()
            locked.wait()
            if os.fork() == 0:
                client.writer("other")
                writer.write({"n": 3})
                sys.exit()
            forked.set()
            assert os.wait()[1] == 0
        """)
        self.assertEqual(self.server.batches, [[1], [3], [2]])
        first, child, last = self.server.requests
        self.assertEqual(first.port, last.port)
        self.assertNotEqual(first.port, child.port)
        self.assertEqual(len({first.key, child.key, last.key}), 3)

    def test_a_fork_while_a_request_is_in_flight(self):
        both_arrived = threading.Barrier(2, timeout=PATIENCE)

        def answer(_):
            both_arrived.wait()
            return Answer()

        self.server.default = answer
        self.run_script("""
            import http.client
            reading, begin = threading.Event(), http.client.HTTPResponse.begin
            http.client.HTTPResponse.begin = lambda response: reading.set() or begin(response)
            writer = client.writer("t", linger=0)
            writer.write({"n": 1})
            reading.wait()
            if os.fork() == 0:
                gc.collect()
                writer.write({"n": 2})
                sys.exit()
            assert os.wait()[1] == 0
        """)
        self.assertEqual(sorted(self.server.numbers), [1, 2])

    def test_async_calls_work_in_a_child(self):
        self.server.default = Answer(200, {"state": "ok"})
        self.run_script("""
            client = mergeq.AsyncClient(sys.argv[1])
            asyncio.run(client.depth("t"))
            if os.fork() == 0:
                signal.alarm(20)
                asyncio.run(client.depth("t"))
                sys.exit()
            assert os.wait()[1] == 0
        """)
        self.assertEqual(len({request.port for request in self.server.requests}), 2)

    def test_a_child_of_multiprocessing_flushes_after_its_threads(self):
        self.run_script("""
            def write_last():
                threading.main_thread().join()
                writer.write({"n": 3})

            def work():
                writer.write({"n": 2})
                threading.Thread(target=write_last).start()

            writer.write({"n": 1})
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join()
        """)
        self.assertEqual(self.server.batches, [[2, 3], [1]])

    def test_pools_flush_however_they_start(self):
        self.run_script(f"""
            for n, method in enumerate(["fork", "spawn", "forkserver"]):
                pool = multiprocessing.get_context(method).Pool(1)
                work = "import mergeq; mergeq.Client(url).writer('t', linger={NEVER}).write(write)"
                pool.apply(exec, (work, dict(url=sys.argv[1], write=dict(n=n))))
                pool.close()
                pool.join()
        """)
        self.assertEqual(self.server.numbers, [0, 1, 2])

    def test_a_child_flushes_though_it_first_wrote_while_importing_its_target(self):
        with tempfile.TemporaryDirectory() as folder:
            module = f"""
                import mergeq
                writer = mergeq.Client({self.server.url!r}).writer("t", linger={NEVER})
                writer.write(dict(n=1))

                def work():
                    writer.write(dict(n=2))
            """
            pathlib.Path(folder, "job.py").write_text(textwrap.dedent(module))
            self.run_script(f"""
                sys.path.append({folder!r})
                import job
                child = multiprocessing.get_context("forkserver").Process(target=job.work)
                child.start()
                child.join()
            """)
        self.assertEqual(self.server.batches, [[1, 2], [1]])

    def test_a_writer_that_was_dropped_flushes_at_exit(self):
        self.run_script("""
            writer.write({"n": 1})
            del writer, client
            gc.collect()
        """)
        self.assertEqual(self.server.numbers, [1])

    def test_an_async_writer_flushes_and_reports_after_its_loop_has_closed(self):
        self.server.script = [invalid(0)]
        result = self.run_script(f"""
            writer = mergeq.AsyncClient(sys.argv[1]).writer("t", linger={NEVER}, on_error=lambda e: print(*e.writes))
            asyncio.run(writer.write(dict(n=1)))
        """)
        self.assertEqual(result.stdout, '{"n":1}\n')

    def test_what_is_lost_at_exit_is_reported(self):
        script = """
            writer = client.writer("t", close_timeout=0.01, on_error=lambda e: print(e.outcome_unknown, *e.writes))
            writer.write({"n": 1})
        """
        result = self.run_script(script, self.dead_url())
        self.assertIn("1 write not sent, and 0 of unknown outcome", result.stderr)
        self.assertEqual(result.stdout, 'False {"n":1}\n')

    def test_a_refusal_at_exit_is_logged(self):
        self.server.script = [problem(403, "forbidden")]
        self.assertIn("1 write to t: not queued: HTTP 403", self.run_script('writer.write({"n": 1})').stderr)

    def test_sigterm_flushes_only_with_a_handler(self):
        terminate = 'writer.write({"n": 1}); signal.raise_signal(signal.SIGTERM)'
        self.run_script(terminate, status=-signal.SIGTERM)
        self.assertEqual(self.server.numbers, [])
        self.run_script("signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)); " + terminate, status=143)
        self.assertEqual(self.server.numbers, [1])
