"""Uses the client that openapi-python-client has generated beside this file."""

import json
import sys

from mergeq_client import AuthenticatedClient
from mergeq_client.api.monitoring import get_depth
from mergeq_client.api.offsets import seek
from mergeq_client.api.reads import list_records, list_rows
from mergeq_client.api.rejects import list_rejects, retry_rejects
from mergeq_client.api.streams import declare_stream, update_stream, write_to_stream
from mergeq_client.api.tables import declare_table, get_table
from mergeq_client.api.updates import list_history, update
from mergeq_client.api.writes import write
from mergeq_client.models import (
    Column,
    ColumnMerge,
    ColumnType,
    Definition,
    Record,
    SeekRequest,
    StreamDefinition,
    Write,
    WriteErrors,
)

ODD = 2**53 + 1
LARGEST = 2**63 - 1

client = AuthenticatedClient(sys.argv[1], token="unused")


def count(key: str, n: object) -> Write:
    return Write.from_dict({"k": key, "n": n})


columns = [
    Column(name="k", type_=ColumnType.TEXT),
    Column(name="n", type_=ColumnType.INT, merge=ColumnMerge.SUM),
]
counter = Definition(key=["k"], columns=columns)
print("declared table", declare_table.sync("counter", client=client, body=counter).name)
events = StreamDefinition(id=["k"])
print("declared stream", declare_stream.sync("events", client=client, body=events).name)
# This is refused if the client adds a default for any of a queue's settings.
totals = Definition(stream="events", key=["k"], columns=columns)
print("declared table", declare_table.sync("totals", client=client, body=totals).name)

receipt = write.sync("counter", client=client, body=count("a", ODD))
print("wrote", receipt.accepted)
overflow = [count("b", LARGEST), count("b", LARGEST)]
receipt = write.sync("counter", client=client, body=overflow, idempotency_key="batch")
print("wrote", receipt.accepted)
receipt = write_to_stream.sync("events", client=client, body=count("a", ODD))
print("wrote", receipt.accepted, "to the stream")

depth = get_depth.sync("counter", client=client)
print("depth", depth.depth, depth.state)
for line in list_records.sync("counter", client=client, partition=[0]).splitlines():
    record = Record.from_dict(json.loads(line))
    print("record", record.offset, record.writes[0]["n"])

for report in (
    update.sync("counter", client=client),
    update_stream.sync("events", client=client),
):
    counts = f"{report.writes} writes, {report.rejected} rejected"
    print(f"updated {report.table}: {counts}, {report.rows.inserted} inserted")

for row in list_rows.sync("counter", client=client).rows:
    print("row", row["k"], row["n"])
print("total", list_rows.sync("totals", client=client, key=["a"]).rows[0]["n"])
print("reject", list_rejects.sync("counter", client=client).rejects[0].write["n"])
print("retried", retry_rejects.sync("counter", client=client).retried)
print("history", list_history.sync("counter", client=client).updates[-1].kind)

bad = [count("c", 1), count("c", "many")]
problem = write.sync("counter", client=client, body=bad, errors=WriteErrors.ALL)
place = f"object {problem.invalid[0].index}, column {problem.invalid[0].column}"
print(f"problem {problem.status} {problem.code}: {place}")
problem = seek.sync("counter", client=client, body=SeekRequest(to=0))
print(f"problem {problem.status} {problem.code}: {problem.repeated} repeated")
problem = get_table.sync("absent", client=client)
print("problem", problem.status, problem.code)
