"""Prints the nanoseconds that a file's writes take. Usage: write.py FILE [URL TABLE]

With a URL they go through the Python client. Without one they are only encoded.
"""

import json
import sys
import time
from typing import Any

from mergeq import Client

Write = dict[str, Any]


def encode(writes: list[Write]) -> None:
    for write in writes:
        json.dumps(write)


def send(writes: list[Write], url: str, table: str) -> None:
    with Client(url).writer(table) as writer:
        for write in writes:
            writer.write(write)


def time_writes(writes: list[Write], destination: list[str]) -> int:
    start = time.perf_counter_ns()
    if destination:
        send(writes, *destination)
    else:
        encode(writes)
    return time.perf_counter_ns() - start


def main(path: str, *destination: str) -> None:
    with open(path, encoding="utf-8") as lines:
        writes = [json.loads(line) for line in lines]
    warm_up = len(writes) // 5
    time_writes(writes[:warm_up], list(destination))
    print(time_writes(writes[warm_up:], list(destination)))


if __name__ == "__main__":
    main(*sys.argv[1:])
