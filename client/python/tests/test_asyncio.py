"""What AsyncWriter and AsyncClient add: waiting without threads, cancellation, and callbacks on the loop."""

import asyncio
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

from scripted import NEVER, PATIENCE, Answer, ServerTest, invalid, texts

import mergeq


async def start(coroutine):
    """Returns a task that has run up to its first wait."""
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    return task


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


class AsyncTest(ServerTest, unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)  # It records a stack for each of thousands of tasks.

    def writer(self, **options):
        options = {"linger": NEVER, "on_error": self.failures.append, **options}
        writer = mergeq.AsyncClient(self.server.url).writer("t", **options)
        self.addAsyncCleanup(writer.close)
        return writer

    async def test_thousands_of_tasks_wait_in_order_without_threads(self):
        held = self.hold()
        threads = threading.active_count()
        async with self.writer(buffer_bytes=4000) as writer:
            methods = [writer.write, writer.write_and_wait]
            tasks = [asyncio.create_task(methods[n % 2]({"n": n})) for n in range(5000)]
            await asyncio.sleep(0)
            self.assertFalse(tasks[-2].done())
            self.assertLessEqual(threading.active_count(), threads + 2)  # The sender, and the server's handler.
            held.release()
            await asyncio.gather(*tasks)
        self.assertEqual(self.server.numbers, list(range(5000)))

    async def test_a_cancelled_write_is_not_taken_though_it_was_given_room(self):
        held = self.hold()
        succeeded = self.when_called("succeed")
        writer = self.writer(buffer_bytes=8)
        await writer.write({"n": 1})
        waiting, given_room, last = [await start(writer.write({"n": n})) for n in (2, 3, 4)]
        await cancel(waiting)
        held.release()
        succeeded()  # This blocks the loop, so the task cannot use its room.
        await cancel(given_room)
        await asyncio.wait_for(last, PATIENCE)
        await writer.flush()
        self.assertEqual(self.server.numbers, [1, 4])

    async def test_a_failure_that_its_cancelled_caller_never_saw_is_reported(self):
        self.server.script = [invalid(0)]
        refused = self.when_called("refuse")
        writer = self.writer()
        task = await start(writer.write_and_wait({"n": 1}))
        refused()
        await cancel(task)
        await writer.flush()
        self.assert_failed(([1], False))

    async def test_a_waiting_task_gets_its_error(self):
        self.server.script = [invalid(0)]
        async with self.writer() as writer:
            with self.assertRaises(mergeq.WriteError):
                await writer.write_and_wait({"n": 1})
        self.assert_failed()

    async def test_sending_goes_on_after_other_cancellations(self):
        held = self.hold()
        writer = self.writer()
        await cancel(await start(writer.write_and_wait({"n": 1})))
        await writer.write({"n": 2})
        await cancel(await start(writer.flush()))
        await cancel(await start(writer.close()))
        held.release()
        await writer.close()
        self.assertEqual(self.server.numbers, [1, 2])

    async def test_the_deadline_of_close(self):
        held = self.hold()
        writer = self.writer(linger=0)
        await writer.write({"n": 1})
        held.await_arrival()
        await writer.write({"n": 2})
        with self.assertRaises(mergeq.CloseError) as raised:
            await writer.close(timeout=0.001)
        self.assertEqual((raised.exception.unknown, raised.exception.unsent), (texts(1), texts(2)))

    async def test_an_async_callback_runs_on_the_loop_and_cannot_deadlock(self):
        async def on_error(error):
            self.assertIs(asyncio.get_running_loop(), loop)
            await writer.write({"n": 2})
            await writer.write({"n": 3})
            with self.assertRaises(RuntimeError):
                await writer.flush()
            await writer.close()

        loop = asyncio.get_running_loop()
        self.server.script = [invalid(0)]
        async with self.writer(buffer_bytes=8, on_error=on_error) as writer:
            await writer.write({"n": 1})
        self.assertEqual(self.server.numbers, [1, 2, 3])
        self.assertRaises(TypeError, self.client.writer, "t", on_error=on_error)

    async def test_a_task_that_outlives_its_callback_may_wait(self):
        self.server.script = [invalid(0)]
        tasks = []
        writer = self.writer(on_error=lambda _: tasks.append(asyncio.create_task(writer.write_and_wait({"n": 2}))))
        await writer.write({"n": 1})
        await writer.flush()
        await tasks[0]
        self.assertEqual(self.server.numbers, [1, 2])

    async def test_calls_block_neither_the_loop_nor_its_executor(self):
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        held = self.hold(Answer(200, {"state": "ok"}))
        self.server.script += [Answer(200, {"rows": [{"n": n}], "next": cursor}) for n, cursor in ((1, "c"), (2, None))]
        async with mergeq.AsyncClient(self.server.url) as client:
            depth = await start(client.depth("t"))
            held.await_arrival()
            self.assertEqual([row["n"] async for row in client.rows("t")], [1, 2])
            self.assertFalse(depth.done())
            held.release()
            self.assertEqual(await depth, {"state": "ok"})
