"""Rolls events up in ClickHouse, which runs in this process through chdb.

Each line of standard input is a job, as JSON. The answer is a line with the
nanoseconds that its inserts took.
"""

import json
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypedDict

import chdb
from chdb.state.sqlitelike import Connection

# Batches are as large as ClickHouse advises for synchronous inserts, so none needs to
# wait in the buffer of asynchronous ones.
SETTINGS = "async_insert=0"

# Parts are merged in the background, so a reader has to finish the roll-up.
FINAL_ROWS = {
    "usage_hourly": """
        SELECT customer, model, formatDateTime(hour, '%FT%TZ') AS hour,
            calls, input, output
        FROM usage_hourly FINAL""",
    "usage_daily": """
        SELECT customer, day, uniqMerge(users) AS users,
            quantileTimingMerge(0.95)(p95_ms) AS p95_ms
        FROM usage_daily GROUP BY customer, day""",
    "usage_monthly": "SELECT customer, month, input FROM usage_monthly FINAL",
}


class Job(TypedDict):
    """What to insert, and where."""

    events: str  # A file of NDJSON, with an empty line after each batch.
    senders: int
    data: str  # A new folder for ClickHouse's tables.
    export: str  # A new SQLite file, which gets the final rows.


def run(job: Job) -> int:
    """Return the nanoseconds from the first insert's start to the last one's end."""
    batches = Path(job["events"]).read_bytes().split(b"\n\n")[:-1]
    with chdb.open(job["data"]) as database:
        connections = [database.connect(SETTINGS) for _ in range(job["senders"])]
        schema = Path(__file__).with_name("schema.sql").read_text()
        for statement in schema.split(";"):
            connections[0].query(statement)
        took = insert(connections, batches)
        export(connections[0], job["export"])
        for connection in connections:
            connection.close()
    return took


def insert(connections: list[Connection], batches: list[bytes]) -> int:
    """Time the batches, each of which goes to the next idle connection."""
    unsent = iter(batches)

    def send(connection: Connection) -> None:
        for batch in unsent:
            with connection.send_insert("INSERT INTO events", "JSONEachRow") as stream:
                stream.append(batch)
                stream.finish()

    with ThreadPoolExecutor(len(connections)) as pool:
        start = time.perf_counter_ns()
        list(pool.map(send, connections))
        return time.perf_counter_ns() - start


def export(connection: Connection, path: str) -> None:
    """Copy the final rows to SQLite, where the benchmark can verify them."""
    with closing(sqlite3.connect(path)) as copy, copy:
        for table, query in FINAL_ROWS.items():
            result = json.loads(connection.query(query, "JSONCompact").bytes())
            columns = [column["name"] for column in result["meta"]]
            marks = ", ".join("?" for _ in columns)
            copy.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            copy.executemany(f"INSERT INTO {table} VALUES ({marks})", result["data"])


if __name__ == "__main__":
    for line in sys.stdin:
        print(run(json.loads(line)), flush=True)
