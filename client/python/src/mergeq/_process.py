"""What happens to clients and writers when the process forks or exits."""

import atexit
import multiprocessing
import os
import threading
import weakref


class Resource:
    """Something with locks, sockets or buffered writes, which belong to one process."""

    def reset(self) -> None:
        """Starts afresh in a forked child. It must take no old lock, whose holder may not exist there."""

    def begin_exit(self) -> None:
        """Starts to flush, without waiting, so that the deadlines of all writers run side by side."""

    def finish_exit(self) -> None:
        """Waits for the flush, and reports what was lost."""


# A writer with buffered writes stays in the set though the application drops it, since its thread refers to it.
_resources: weakref.WeakSet[Resource] = weakref.WeakSet()
_lock = threading.RLock()
_watching_main_thread = False


def register(resource: Resource) -> None:
    with _lock:
        _resources.add(resource)


def ensure_exit_hook() -> None:
    """Arranges for a flush at the end of a child of multiprocessing.

    Such a child skips atexit, but it does wait for its threads. So a thread waits for the others, and then flushes.
    """
    global _watching_main_thread
    if not _is_multiprocessing_child():
        return
    with _lock:
        if not _watching_main_thread:
            threading.Thread(target=_exit_after_other_threads, name="mergeq-exit", daemon=False).start()
            _watching_main_thread = True


def _is_multiprocessing_child() -> bool:
    # While a child imports its target it has no parent_process yet, and only this private flag marks it.
    importing = getattr(multiprocessing.current_process(), "_inheriting", False)
    return importing or multiprocessing.parent_process() is not None


def _exit_after_other_threads() -> None:
    threading.main_thread().join()
    excluded = (threading.main_thread(), threading.current_thread())
    while True:
        running = [t for t in threading.enumerate() if t not in excluded and not t.daemon and t.is_alive()]
        if not running:
            break
        running[0].join()
    _exit()


def _exit() -> None:
    with _lock:
        resources = list(_resources)
    for resource in resources:
        resource.begin_exit()
    for resource in resources:
        resource.finish_exit()


def _reset_in_child() -> None:
    global _lock, _watching_main_thread
    _lock = threading.RLock()
    _watching_main_thread = False
    for resource in list(_resources):
        resource.reset()


atexit.register(_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
