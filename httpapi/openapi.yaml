# The wire contract. It is served as /openapi.json, and the tests hold it to the routes and to real answers.
# The dashboard shows it as the API's reference, whose anchors are an operationId, or "schema-" and a schema's name.
# After a change to a schema, "make generate" rewrites the Go types in client/types.gen.go.
# An answer's fields are sent in the order of their x-order, and otherwise by name.
#
# Users generate clients from it, and test/acceptance/openapi does so too. For their sake:
# - A field of a request has no "default", since a generated client would send it. Its description gives the default.
# - A request has one media type. openapi-python-client drops or confuses the others, so the description lists those.
# - A choice of strings is an "enum", and an "allOf" has two members. openapi-python-client misreads the other forms.
# - A user's own values have an "x-go-type" that keeps them as text. Go would otherwise round an integer to a float64.
openapi: 3.1.0
info:
  title: mergeq
  version: "1"
  summary: An HTTP write queue that merges by key and writes each row once.
  description: |-
    To begin, [declare a table](#declareTable), [queue some writes](#write), [apply them](#update) and [read the rows](#listRows).

    Bodies are JSON, unless a route says otherwise. A query parameter that a route does not list is refused.
    To give an array in a query, repeat its parameter, as in `partition=0&partition=1`.
  license: {name: Apache-2.0, identifier: Apache-2.0}

tags:
  - {name: tables, description: "A table's definition names its key and its columns, and says how the writes to each column are merged."}
  - {name: writes, description: A write is one JSON object or one line of CSV. It waits in a durable queue until an update applies it.}
  - {name: updates, description: "An update merges the queued writes by key, and stores each row once."}
  - {name: reads, description: "These routes read the table's rows, and the records in its queue. A record holds one request's writes to one partition."}
  - {name: rejects, description: A reject is a write that could not be applied. It is kept with the reason until you retry or discard it.}
  - {name: offsets, description: "Each partition has a stored offset, which is where the next update begins to read."}
  - {name: streams, description: "A stream is a queue that feeds several tables. The routes about its queue work as they do for a table."}
  - {name: monitoring, description: These routes report on the queues and the server. A queue's depth is the number of records that wait to be applied.}
  - {name: access, description: A client can ask what its token allows.}
  - {name: pages, description: The server also serves its dashboard and this document.}

paths:
  /v1/tables:
    get:
      operationId: listTables
      tags: [tables]
      summary: List the definitions
      security: [{token: [read]}, {token: [write]}, {token: [update]}]
      responses:
        "200":
          description: The tables that the token is for, by name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/TableList"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}:
    parameters: [{$ref: "#/components/parameters/table"}]
    get:
      operationId: getTable
      tags: [tables]
      summary: Get a definition
      security: [{token: [read]}, {token: [write]}, {token: [update]}]
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: declareTable
      tags: [tables]
      summary: Declare a table (201) or change it (200)
      security: [{token: [admin]}]
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: "Change it even if queued writes that the change affects cannot be applied first. They are then read under the new definition. It also allows a change of `id` after writes have been applied, and a fill that could disagree with the stream's other tables."}
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Definition"}
            example:
              key: [page]
              columns: [{name: page, type: text}, {name: views, type: int, merge: sum}]
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        "201": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: withdrawTable
      tags: [tables]
      summary: Withdraw or purge a table, keeping its rows
      security: [{token: [admin]}]
      parameters:
        - {name: purge, in: query, schema: {type: boolean}, description: "Also remove its topic, rejects, idempotency keys and history. It may be withdrawn already. For a table that a stream feeds, it only frees the name."}
        - {name: force, in: query, schema: {type: boolean}, description: "With `purge`, drop the writes that are still queued. A stream keeps them for its other tables."}
      responses:
        "204": {description: "The table is withdrawn. While writes are queued, the answer is a 409."}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/arrays:
    parameters: [{$ref: "#/components/parameters/table"}]
    get:
      operationId: getArrays
      tags: [tables]
      summary: List the json columns that are arrays in the database
      security: [{token: [read]}, {token: [write]}, {token: [update]}]
      responses:
        "200":
          description: The type of each such column's items, by the column's name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ArrayColumns"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/writes:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &write
      operationId: write
      tags: [writes]
      summary: Queue writes
      description: The body may be compressed, with a `Content-Encoding` of gzip or zstd, and holds up to 16 MiB once unpacked. It is UTF-8, unless `Content-Type` names a `charset`. After a 4xx, nothing was queued.
      security: [{token: [write]}]
      parameters:
        - {name: wait, in: query, schema: {type: boolean}, description: "Wait up to 30 seconds for the writes to be applied. If they are still queued, the answer is a 202."}
        - {name: date_order, in: query, schema: {type: string, enum: [dmy, mdy]}, description: "How to read a date such as 03/04/2024."}
        - {name: decimal, in: query, schema: {type: string, enum: [comma, point]}, description: "How to read a number such as 1,234."}
        - {name: "null", in: query, schema: {type: string}, description: "A CSV file's own mark for a missing value, such as NULL. It is read as an empty cell."}
        - {name: errors, in: query, schema: {type: string, enum: [first, all]}, description: "With `all`, a refusal lists every bad object of a JSON body in `invalid`. By default, it names only the `first`."}
        - {name: status, in: query, schema: {type: integer, minimum: 200, maximum: 200}, description: "Answer 200 in place of 202, for a sender that takes no other status as success."}
        - name: token
          in: query
          schema: {type: string}
          description: >-
            For a sender that can set no header: a token whose only scope is `write`. Any `Authorization` is then ignored,
            `wait` is refused, and the receipt has no offsets or rejects.
        - &idempotencyKey
          name: Idempotency-Key
          in: header
          schema: {type: string, maxLength: 255}
          description: The request is applied once, however often it is sent within the table's `dedup_window`.
      requestBody:
        required: true
        description: >-
          With `Content-Type: text/csv`, the body is a header of column names and then a write on each line.
          Any other type is read as JSON, of which there may be several values. Among those types are
          `application/x-ndjson`, `application/cloudevents+json` and `application/cloudevents-batch+json`.
          With the `ce-` headers of a CloudEvent in binary mode, the body is that event's data, unless the table can take no events.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Writes"}
            example: {page: /pricing, views: 1}
      responses:
        "200":
          description: With `wait` or in direct mode, the writes are applied, except for those counted in `rejected`. With `status=200`, a receipt that lacks `rejected` means that they are only queued.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receipt"}
        "202":
          description: The writes are durably queued.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receipt"}
              example: {accepted: 1, offsets: [{partition: 0, offset: 17}]}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/v1/batch:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &writeSegmentBatch
      operationId: writeSegmentBatch
      tags: [writes]
      summary: Queue the messages of one of Segment's SDKs
      description: The items of `batch` are the writes. The rest of the body, which holds the token, is dropped.
      security: [{token: [write]}]
      parameters: [*idempotencyKey]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SegmentBatch"}
            example: {batch: [{page: /pricing, views: 1}]}
      responses:
        "200":
          description: The writes are durably queued, or applied in direct mode.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Receipt"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/update:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &update
      operationId: update
      tags: [updates]
      summary: Merge the queued writes and apply them
      security: [{token: [update]}]
      parameters:
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/partition"}
        - {$ref: "#/components/parameters/max_records"}
        - {$ref: "#/components/parameters/dry_run"}
      responses:
        "200":
          description: What the update did.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Report"}
              example:
                {table: page_stats, records: 2, writes: 3, duplicates: 0, ignored: 0, rejected: 0, complete: true, duration_ms: 1.8,
                 rows: {inserted: 1, changed: 0, deleted: 0}, partitions: [{partition: 0, from: 16, to: 18}]}
        default: {$ref: "#/components/responses/Problem"}

  /v1/update:
    post:
      operationId: updateAll
      tags: [updates]
      summary: Update every queue
      security: [{token: [update]}]
      parameters:
        - {$ref: "#/components/parameters/max_records"}
        - {$ref: "#/components/parameters/dry_run"}
      responses:
        "200":
          description: A report for each table. One that failed has an `error`, and does not stop the others.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ReportList"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/updates:
    parameters: [{$ref: "#/components/parameters/table"}]
    get: &listHistory
      operationId: listHistory
      tags: [updates]
      summary: List past updates, seeks and other events
      description: The last 1,000 events of each kind are kept, so updates never push out a seek.
      security: [{token: [read]}]
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}, description: The size of a page.}
        - {$ref: "#/components/parameters/cursor"}
        - {name: kind, in: query, schema: {type: array, items: {$ref: "#/components/schemas/EventKind"}}, description: "Only events of these kinds. By default, all."}
      responses:
        "200":
          description: The events, newest first.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/History"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/depth:
    parameters: [{$ref: "#/components/parameters/table"}]
    get: &getDepth
      operationId: getDepth
      tags: [monitoring]
      summary: Get a table's state and depth
      security: [{token: [monitor]}, {token: [read]}, {token: [update]}]
      responses:
        "200":
          description: How far the table is behind its queue.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Depth"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/depth:
    get:
      operationId: listDepths
      tags: [monitoring]
      summary: Get the state and depth of every queue
      security: [{token: [monitor]}, {token: [read]}, {token: [update]}]
      responses:
        "200":
          description: The tables that the token is for, by name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DepthList"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/activity:
    get:
      operationId: getActivity
      tags: [monitoring]
      summary: Count what this server has done since it started
      security: [{token: [monitor]}, {token: [read]}, {token: [update]}]
      responses:
        "200":
          description: The counts of this server alone.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Activity"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/rows:
    parameters: [{$ref: "#/components/parameters/table"}]
    get:
      operationId: listRows
      tags: [reads]
      summary: Read rows
      description: The rows come in key order. With `key`, only those whose key begins with its values are read.
      security: [{token: [read]}]
      parameters:
        - name: limit
          in: query
          schema: {type: integer, format: int64, minimum: 1}
          description: A page of JSON has 100 by default and up to 10,000. The other formats have every row by default.
        - {$ref: "#/components/parameters/cursor"}
        - {name: key, in: query, schema: {type: array, items: {type: string}}, description: "A value for each column of the key, or for its first columns."}
        - {name: after, in: query, schema: {type: string}, description: "A value for the first column of the key that `key` leaves open. Only rows with a later one are read, so `ac` begins at `acme`."}
        - {name: pending, in: query, schema: {type: boolean}, description: "With a whole `key`, merge the queued writes in. It takes no lock, and does not foresee constraints or triggers."}
        - {$ref: "#/components/parameters/columns"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/merged:
    parameters: [{$ref: "#/components/parameters/table"}]
    get:
      operationId: mergeRange
      tags: [reads]
      summary: Merge a range of records without storing it
      description: It returns the rows that these records alone would make. If `from` has been trimmed from the queue, the answer is a 422.
      security: [{token: [read]}]
      parameters:
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/partition"}
        - {$ref: "#/components/parameters/columns"}
        - {$ref: "#/components/parameters/format"}
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/records:
    parameters: [{$ref: "#/components/parameters/table"}]
    get: &listRecords
      operationId: listRecords
      tags: [reads]
      summary: Read records from the queue
      security: [{token: [read]}]
      parameters:
        - {$ref: "#/components/parameters/from"}
        - {$ref: "#/components/parameters/to"}
        - {$ref: "#/components/parameters/partition"}
        - {name: follow, in: query, schema: {type: boolean}, description: Go on sending records as they arrive.}
        - {name: limit, in: query, schema: {type: integer, format: int64, minimum: 1}, description: The most records to send.}
      responses:
        "200":
          description: A record on each line. After a failure midway, the last line has only `error`, a problem document.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/Record"}
            text/plain:
              schema: {type: string, description: "The same lines, if `Accept` asks for this type."}
        # Under "default", oapi-codegen would take the lines for one problem document.
        4XX: {$ref: "#/components/responses/Problem"}
        5XX: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/offsets:
    parameters: [{$ref: "#/components/parameters/table"}]
    get: &resolvePosition
      operationId: resolvePosition
      tags: [offsets]
      summary: Find the offsets of a position
      security: [{token: [read]}]
      parameters:
        - {name: at, in: query, schema: {$ref: "#/components/schemas/Position"}, description: "The position to look up. By default, `stored`."}
        - {$ref: "#/components/parameters/partition"}
      responses:
        "200":
          description: An offset for each partition.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Offsets"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/seek:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &seek
      operationId: seek
      tags: [offsets]
      summary: Move the offset without applying anything
      description: Without `force`, a seek that would skip or repeat records is refused with a 409 that says how many. A position that has been trimmed from the queue gets a 422.
      security: [{token: [admin]}]
      parameters: [{$ref: "#/components/parameters/partition"}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SeekRequest"}
            example: {to: latest, note: Skip the test data}
      responses:
        "200":
          description: What the seek did.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SeekResult"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/pause:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &pause
      operationId: pause
      tags: [offsets]
      summary: Pause updates
      description: Updates skip the paused partitions. Writes are still queued.
      security: [{token: [admin]}]
      parameters: [{$ref: "#/components/parameters/partition"}]
      requestBody: {$ref: "#/components/requestBodies/PauseBody"}
      responses:
        "200": {$ref: "#/components/responses/Paused"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/resume:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &resume
      operationId: resume
      tags: [offsets]
      summary: Resume updates
      security: [{token: [admin]}]
      parameters: [{$ref: "#/components/parameters/partition"}]
      requestBody: {$ref: "#/components/requestBodies/PauseBody"}
      responses:
        "200": {$ref: "#/components/responses/Paused"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/trim:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &trim
      operationId: trim
      tags: [offsets]
      summary: Remove the applied records from the queue now
      security: [{token: [admin]}]
      responses:
        "200":
          description: What was removed.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/TrimResult"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/rejects:
    parameters: [{$ref: "#/components/parameters/table"}]
    get: &listRejects
      operationId: listRejects
      tags: [rejects]
      summary: List the writes that were set aside
      security: [{token: [read]}]
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}, description: The size of a page.}
        - {$ref: "#/components/parameters/cursor"}
        - {$ref: "#/components/parameters/rejectKey"}
      responses:
        "200":
          description: A page of rejects, oldest first. It ends before the `limit` once it holds 4 MiB.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RejectPage"}
        default: {$ref: "#/components/responses/Problem"}
    delete: &discardRejects
      operationId: discardRejects
      tags: [rejects]
      summary: Discard every reject, or those of one key
      description: Many rejects take several transactions. After an error the oldest may be gone, and the request can be sent again.
      security: [{token: [admin]}]
      parameters:
        - {$ref: "#/components/parameters/through"}
        - {$ref: "#/components/parameters/rejectKey"}
      responses:
        "200":
          description: How many there were.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/DiscardResult"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/rejects/retry:
    parameters: [{$ref: "#/components/parameters/table"}]
    post: &retryRejects
      operationId: retryRejects
      tags: [rejects]
      summary: Retry every reject
      security: [{token: [admin]}]
      parameters: [{$ref: "#/components/parameters/through"}]
      responses:
        "200": {$ref: "#/components/responses/Retried"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/rejects/{id}:
    parameters: [{$ref: "#/components/parameters/table"}, {$ref: "#/components/parameters/id"}]
    delete: &discardReject
      operationId: discardReject
      tags: [rejects]
      summary: Discard one reject
      security: [{token: [admin]}]
      responses:
        "204": {description: The reject is discarded.}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tables/{table}/rejects/{id}/retry:
    parameters: [{$ref: "#/components/parameters/table"}, {$ref: "#/components/parameters/id"}]
    post: &retryReject
      operationId: retryReject
      tags: [rejects]
      summary: Retry one reject, or a correction in its place
      description: If the write is rejected again, the answer is a 422 and the reject stays as it was.
      security: [{token: [admin]}]
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Write"}
            example: {page: /pricing, views: 1}
      responses:
        "200": {$ref: "#/components/responses/Retried"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/streams:
    get:
      operationId: listStreams
      tags: [streams]
      summary: List the streams' definitions
      security: [{token: [read]}, {token: [write]}, {token: [update]}]
      responses:
        "200":
          description: The streams that the token is for, by name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/StreamList"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/streams/{name}:
    parameters: [{$ref: "#/components/parameters/stream"}]
    get:
      operationId: getStream
      tags: [streams]
      summary: Get a stream's definition
      security: [{token: [read]}, {token: [write]}, {token: [update]}]
      responses:
        "200": {$ref: "#/components/responses/StreamDefinition"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: declareStream
      tags: [streams]
      summary: Declare a stream (201) or change it (200)
      security: [{token: [admin]}]
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: "Change it even if queued writes that the change affects cannot be applied first. They are then read under the new definition. It also allows a change of `id` after writes have been applied."}
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/StreamDefinition"}
            example: {auto_update: {every: 5s}}
      responses:
        "200": {$ref: "#/components/responses/StreamDefinition"}
        "201": {$ref: "#/components/responses/StreamDefinition"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: withdrawStream
      tags: [streams]
      summary: Withdraw or purge a stream
      security: [{token: [admin]}]
      parameters:
        - {name: purge, in: query, schema: {type: boolean}, description: "Also remove its own topic, rejects, ids and history. Another team's `topic` is left as it is."}
        - {name: force, in: query, schema: {type: boolean}, description: "With `purge`, drop the writes that are still queued."}
      responses:
        "204": {description: "The stream is withdrawn. While it feeds a table, or writes are queued in its own topic, the answer is a 409."}
        default: {$ref: "#/components/responses/Problem"}

  # The routes about a queue are the same for a stream as for a table.
  /v1/streams/{name}/writes:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *write, operationId: writeToStream, tags: [streams]}
  /v1/streams/{name}/v1/batch:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *writeSegmentBatch, operationId: writeSegmentBatchToStream, tags: [streams]}
  /v1/streams/{name}/update:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *update, operationId: updateStream, tags: [streams]}
  /v1/streams/{name}/updates:
    parameters: [{$ref: "#/components/parameters/stream"}]
    get: {<<: *listHistory, operationId: listStreamHistory, tags: [streams]}
  /v1/streams/{name}/depth:
    parameters: [{$ref: "#/components/parameters/stream"}]
    get: {<<: *getDepth, operationId: getStreamDepth, summary: "Get a stream's state and depth", tags: [streams]}
  /v1/streams/{name}/records:
    parameters: [{$ref: "#/components/parameters/stream"}]
    get: {<<: *listRecords, operationId: listStreamRecords, tags: [streams]}
  /v1/streams/{name}/offsets:
    parameters: [{$ref: "#/components/parameters/stream"}]
    get: {<<: *resolvePosition, operationId: resolveStreamPosition, tags: [streams]}
  /v1/streams/{name}/seek:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *seek, operationId: seekStream, tags: [streams]}
  /v1/streams/{name}/pause:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *pause, operationId: pauseStream, tags: [streams]}
  /v1/streams/{name}/resume:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *resume, operationId: resumeStream, tags: [streams]}
  /v1/streams/{name}/trim:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *trim, operationId: trimStream, tags: [streams]}
  /v1/streams/{name}/rejects:
    parameters: [{$ref: "#/components/parameters/stream"}]
    get: {<<: *listRejects, operationId: listStreamRejects, tags: [streams]}
    delete: {<<: *discardRejects, operationId: discardStreamRejects, tags: [streams]}
  /v1/streams/{name}/rejects/retry:
    parameters: [{$ref: "#/components/parameters/stream"}]
    post: {<<: *retryRejects, operationId: retryStreamRejects, tags: [streams]}
  /v1/streams/{name}/rejects/{id}:
    parameters: [{$ref: "#/components/parameters/stream"}, {$ref: "#/components/parameters/id"}]
    delete: {<<: *discardReject, operationId: discardStreamReject, tags: [streams]}
  /v1/streams/{name}/rejects/{id}/retry:
    parameters: [{$ref: "#/components/parameters/stream"}, {$ref: "#/components/parameters/id"}]
    post: {<<: *retryReject, operationId: retryStreamReject, tags: [streams]}

  /v1/token:
    get:
      operationId: getToken
      tags: [access]
      summary: Get the rights of the request's own token
      description: A server without tokens answers with the scope `admin`. A public token is refused, since it can only write.
      security: [{token: [monitor]}, {token: [read]}, {token: [write]}, {token: [update]}]
      responses:
        "200":
          description: What the token may do.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Rights"}
        default: {$ref: "#/components/responses/Problem"}

  /metrics:
    get:
      operationId: getMetrics
      tags: [monitoring]
      summary: Get the metrics, for Prometheus
      security: [{token: [monitor]}, {token: [read]}, {token: [update]}]
      responses:
        "200": {description: The metrics of the tables that the token is for., content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Problem"}

  /healthz:
    get:
      operationId: checkHealth
      tags: [monitoring]
      summary: Check that the process runs
      responses:
        "200": {$ref: "#/components/responses/Probe"}

  /readyz:
    get:
      operationId: checkReadiness
      tags: [monitoring]
      summary: Check that writes can be taken
      responses:
        "200": {$ref: "#/components/responses/Probe"}
        default: {$ref: "#/components/responses/Problem"}

  /openapi.json:
    get:
      operationId: getOpenAPI
      tags: [pages]
      summary: Get this document
      responses:
        "200": {description: OpenAPI 3.1., content: {application/json: {}}}

  /:
    get:
      operationId: getDashboard
      tags: [pages]
      summary: Get the dashboard
      responses:
        "200": {description: The page., content: {text/html: {}}}

  /static/{file}:
    parameters: [{name: file, in: path, required: true, schema: {type: string}, example: style.css, description: The file's name.}]
    get:
      operationId: getDashboardFile
      tags: [pages]
      summary: Get one of the dashboard's files
      responses:
        "200": {description: The file., content: {text/css: {}, text/javascript: {}, image/svg+xml: {}}}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: >-
        Make a token with `mergeq token`, and send it in the header `Authorization: Bearer SECRET`. It needs any one of
        the route's scopes, and `admin` allows every request. A server without tokens asks for none.
        A token may also be the user or the password of Basic authentication, except from another site's page.

  parameters:
    columns:
      name: columns
      in: query
      schema: {type: string}
      description: The columns to show, in order and between commas, quoted as in CSV. The default is all.
    through: {name: through, in: query, schema: {$ref: "#/components/schemas/Count"}, description: "Take only the rejects up to this id. Pass the list's `last_id` to spare those that arrived after you looked."}
    rejectKey: {name: key, in: query, schema: {type: array, items: {type: string}}, description: "Only the rejects of this row: a value for each column of the key."}
    table: {name: table, in: path, required: true, schema: {type: string, pattern: "^[a-z][a-z0-9_]{0,62}$"}, example: page_stats, description: The table's name.}
    stream: {name: name, in: path, required: true, schema: {type: string, pattern: "^[a-z][a-z0-9_]{0,62}$"}, example: events, description: The stream's name.}
    id: {name: id, in: path, required: true, schema: {type: integer, format: int64, minimum: 1}, example: 1, description: "The reject's `id`."}
    partition: {name: partition, in: query, schema: {$ref: "#/components/schemas/Partitions"}}
    from: {name: from, in: query, schema: {$ref: "#/components/schemas/Position"}, description: "The position to begin at. By default, `stored`."}
    to: {name: to, in: query, schema: {$ref: "#/components/schemas/Position"}, description: "The position to stop before. By default, `latest`."}
    max_records: {name: max_records, in: query, schema: {type: integer, format: int64, minimum: 1}, description: The most records to apply. The limit is shared among the partitions.}
    dry_run: {name: dry_run, in: query, schema: {type: boolean}, description: "Run the update and report on it, but roll it back."}
    cursor: {name: cursor, in: query, schema: {type: string}, description: The `next` of the page before.}
    format: {name: format, in: query, schema: {type: string, enum: [json, csv, ndjson, xlsx]}, description: "By default, what `Accept` asks for, or else JSON. `xlsx` is an Excel workbook."}

  requestBodies:
    PauseBody:
      content:
        application/json:
          schema: {$ref: "#/components/schemas/PauseRequest"}
          example: {partitions: [0]}

  responses:
    Problem:
      description: An error is an RFC 9457 problem document. Its `code` is one of the stable [error codes](#schema-ErrorCode), and its `detail` says what to do.
      headers:
        Retry-After: {description: "Seconds to wait, on a 429 or 503.", schema: {type: integer}}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
          example: {type: "about:blank", title: Not Found, status: 404, code: not_found, detail: 'no table "page_stats" is declared, nor a stream: declare it with PUT /v1/tables/{table} or PUT /v1/streams/{stream}'}
    Definition:
      description: The definition, with every type, rule and default resolved.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Definition"}
    StreamDefinition:
      description: The definition, with every default resolved.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/StreamDefinition"}
    Rows:
      description: Rows. Decimals are strings, and times are RFC 3339 in UTC.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/RowPage"}
          example: {rows: [{page: /pricing, views: 3}], next: null}
        application/x-ndjson: {}
        text/csv: {}
        application/vnd.openxmlformats-officedocument.spreadsheetml.sheet: {}
    Paused:
      description: The partitions that are paused now.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/PauseResult"}
          example: {paused: [0]}
    Retried:
      description: What became of the writes. Those counted as `rejected` are still rejects.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/RetryResult"}
    Probe:
      description: The check passed.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Health"}

  schemas:
    Count: {type: integer, format: int64, minimum: 0}
    Duration: {type: string, examples: [500ms, 90s, 24h]}
    Next: {type: [string, "null"], description: "The `cursor` of the following page, if there is one."}
    Op: {type: string, enum: [merge, update, insert, set, delete]}
    Partitions: {type: array, items: {type: integer, minimum: 0}, description: "The numbers of the partitions. By default, all."}
    CountsTwice: {type: array, items: {type: string}, description: "The columns, such as sums, in which a repeated record is counted twice."}
    Cause: {type: string, enum: [replaced, expired, truncated, rewritten], description: How the log lost the stored offset.}
    EventKind: {type: string, enum: [update, fill, seek, gap, pause, resume, retry, discard], description: What an event of the history was.}
    Scope: {type: string, enum: [write, read, update, monitor, admin], description: "A kind of request. `admin` allows them all."}
    State: {type: string, enum: [ok, paused, failing, gap, unknown], description: How a table is doing.}
    Position:
      type: string
      description: "`earliest`, `latest`, `stored`, an offset, an RFC 3339 time, or a time ago."
      examples: [earliest, latest, stored, "0", "2024-03-10T08:00:00Z", "-30m"]
    Path:
      type: string
      description: Names joined by dots, where a number indexes an array, or else a JSON Pointer.
      examples: [subject, data.usage.input, /data/a.b]
    WriteID:
      description: Where a write has its id. A write whose id came before, within `dedup_window`, is a duplicate.
      oneOf: [{$ref: "#/components/schemas/Path"}, {type: array, minItems: 1, maxItems: 16, items: {$ref: "#/components/schemas/Path"}}]
    OnInvalid: {type: string, enum: [refuse, reject], description: "Whether a bad write refuses its whole request, as by default, or is queued and becomes a reject. A stream with a `topic` always has `reject`."}
    DedupWindow: {$ref: "#/components/schemas/Duration", description: "How long ids, idempotency keys and deletes are remembered. By default 24 hours, or the longest bucket plus its `close_after` if that is more."}
    OnGap: {type: string, enum: [fail, earliest, latest], description: "What an update does at a gap in the log. By default, `fail`."}
    Mode: {type: string, enum: [queue, direct], description: "Whether writes are applied at once. By default, `queue`."}

    Definition:
      type: object
      description: A declared table.
      additionalProperties: false
      properties:
        name: {type: string, readOnly: true, description: "The table's name, which comes from the URL."}
        warnings: {type: array, items: {type: string}, readOnly: true, description: "In the answer to a PUT: what will go wrong, such as required columns that no write can fill."}
        target: {type: string, description: "The table as SQL spells it. By default, the name."}
        key: {type: array, items: {type: string}, description: "Empty for an append-only table. By default, an existing table's primary key."}
        columns: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Column"}, description: "The columns that writes may set."}
        all_columns: {type: boolean, description: Let writes set every column that the database's table has when it is declared.}
        version: {type: string, description: The column that orders writes which arrive out of order.}
        ops: {type: array, items: {$ref: "#/components/schemas/Op"}, description: The operations allowed. The first is the default.}
        stream: {type: string, description: "The stream that feeds it. It then takes none of a queue's settings, such as `partitions` and `id`."}
        where: {type: object, x-go-type: "map[string]json.RawMessage", description: "Paths, each with a value or a list of values. The table gets the writes that match them all."}
        start: {$ref: "#/components/schemas/Position", description: "Where a table that joins a stream is first filled from. By default, `stored`."}
        unknown_fields: {type: string, enum: [refuse, ignore], description: "What a table with its own stream does with a field that no column reads. By default, `refuse`."}
        partitions: {type: integer, minimum: 1, maximum: 256, description: "How many partitions the queue has. By default, 1."}
        auto_update: {$ref: "#/components/schemas/AutoUpdate"}
        max_depth: {type: integer, format: int64, minimum: 1, description: "The most records that may wait in the queue. Beyond that, writes get a 429. By default, 100,000,000."}
        on_gap: {$ref: "#/components/schemas/OnGap"}
        keep_applied: {$ref: "#/components/schemas/Duration", description: "How long applied records stay in the queue. By default, 24 hours."}
        dedup_window: {$ref: "#/components/schemas/DedupWindow"}
        mode: {$ref: "#/components/schemas/Mode"}
        id: {$ref: "#/components/schemas/WriteID"}
        on_invalid: {$ref: "#/components/schemas/OnInvalid"}
        envelope: {$ref: "#/components/schemas/Path", description: "The path of an array in the body whose items are the writes."}

    StreamDefinition:
      type: object
      description: A declared stream, which is a queue that feeds up to 32 tables.
      additionalProperties: false
      properties:
        name: {type: string, readOnly: true, description: "The stream's name, which comes from the URL."}
        tables: {type: array, items: {type: string}, readOnly: true, description: The tables that it feeds.}
        partition_by: {$ref: "#/components/schemas/Path", description: "Needed with several partitions. It must feed a key column of each table unchanged."}
        topic: {type: string, description: "Someone else's Kafka topic of JSON, which is only ever read. It needs an admin token that is not limited."}
        start: {$ref: "#/components/schemas/Position", description: "Where to begin reading `topic`. By default, `earliest`."}
        partitions: {type: integer, minimum: 1, maximum: 256, description: "How many partitions the queue has. By default, 1."}
        auto_update: {$ref: "#/components/schemas/AutoUpdate"}
        max_depth: {type: integer, format: int64, minimum: 1, description: "The most records that may wait in the queue. Beyond that, writes get a 429. By default, 100,000,000."}
        on_gap: {$ref: "#/components/schemas/OnGap"}
        keep_applied: {$ref: "#/components/schemas/Duration", description: "How long applied records stay in the queue. By default, 24 hours."}
        dedup_window: {$ref: "#/components/schemas/DedupWindow"}
        mode: {$ref: "#/components/schemas/Mode"}
        id: {$ref: "#/components/schemas/WriteID"}
        on_invalid: {$ref: "#/components/schemas/OnInvalid"}
        envelope: {$ref: "#/components/schemas/Path", description: "The path of an array in the body whose items are the writes."}

    StreamList:
      type: object
      description: The definitions of some streams.
      required: [streams]
      properties:
        streams: {type: array, items: {$ref: "#/components/schemas/StreamDefinition"}}

    TableList:
      type: object
      description: The definitions of some tables.
      required: [tables]
      properties:
        tables: {type: array, items: {$ref: "#/components/schemas/Definition"}}

    Column:
      type: object
      description: One column of a definition.
      required: [name]
      additionalProperties: false
      properties:
        name: {type: string, minLength: 1, maxLength: 63, description: "The column's name in the database."}
        type: {type: string, enum: [text, int, float, decimal, bool, timestamp, date, uuid, json, bytes], description: "The type of its values."}
        merge: {type: string, enum: [last, coalesce, first, sum, min, max, append, union, patch, count, avg, distinct, quantile], description: "The rule that merges the writes to this column. By default, `last`."}
        version: {type: string, description: The column that orders writes to this one.}
        limit: {type: integer, minimum: 1, description: How many items a list keeps.}
        epoch: {type: string, enum: [s, ms], description: Take numbers as times in this unit.}
        from: {$ref: "#/components/schemas/Path", description: "Where a write has the value, or `$queued_at`. By default, the field with exactly the column's name."}
        value: {x-go-type: json.RawMessage, description: A constant that every write gives this column.}
        default: {x-go-type: json.RawMessage, description: The value to use when a write has none or has null.}
        required: {type: boolean, description: A write that matches the table and has no value here is invalid.}
        bucket: {type: string, description: "Take the start of the `minute`, `hour`, `day`, `week`, `month` or `year`, or of a duration that divides a day.", examples: [hour, 5m]}
        time_zone: {type: string, description: "The IANA name of the bucket's zone. By default, UTC."}
        close_after: {$ref: "#/components/schemas/Duration", description: "A write queued longer than this after its bucket's end is a reject."}
        at_least: {x-go-type: json.RawMessage, description: A lower value makes the write invalid.}
        at_most: {x-go-type: json.RawMessage, description: A higher value makes the write invalid.}
        quantile: {type: number, format: double, minimum: 0, maximum: 1, description: "Which quantile the rule `quantile` keeps."}

    AutoUpdate:
      type: object
      description: When a table is updated without a request.
      additionalProperties: false
      properties:
        every: {$ref: "#/components/schemas/Duration", description: "The time between updates."}
        at_depth: {$ref: "#/components/schemas/Count", description: "Update once this many records are queued."}
        max_records: {$ref: "#/components/schemas/Count", description: "The most records to apply in each `every`, or in each second if that is not set."}
        time_zone: {type: string, description: "The IANA name of the windows' zone. By default, UTC."}
        windows:
          type: array
          items: {$ref: "#/components/schemas/Window"}

    Window:
      type: object
      description: A time of day when automatic updates may run.
      required: [from, to]
      additionalProperties: false
      properties:
        from: {type: string, pattern: "^[0-2][0-9]:[0-5][0-9]$"}
        to: {type: string, pattern: "^[0-2][0-9]:[0-5][0-9]$"}
        partitions: {$ref: "#/components/schemas/Partitions"}

    ArrayColumns:
      type: object
      description: The json columns that are arrays in the database.
      required: [arrays]
      properties:
        arrays: {type: object, additionalProperties: {type: string}}

    Write:
      type: object
      description: The key's columns and any others. An absent column is left alone, and null is a value.
      additionalProperties: true
      properties:
        $op: {$ref: "#/components/schemas/Op"}

    Writes:
      description: One write, or several.
      oneOf: [{$ref: "#/components/schemas/Write"}, {$ref: "#/components/schemas/WriteList"}]

    WriteList: {type: array, items: {$ref: "#/components/schemas/Write"}, description: "Several writes, in order."}

    Place:
      type: object
      description: An offset in one partition.
      required: [partition, offset]
      properties:
        partition: {x-order: 1, type: integer}
        offset: {x-order: 2, type: integer, format: int64}

    Offsets:
      type: object
      description: The offset of a position in each partition.
      required: [partitions]
      properties:
        partitions: {type: array, items: {$ref: "#/components/schemas/Place"}}

    Spans:
      type: array
      description: Each partition's offset before and after.
      items: {$ref: "#/components/schemas/Span"}

    Span:
      type: object
      description: One partition's offset before and after.
      required: [partition, from, to]
      properties:
        partition: {x-order: 1, type: integer}
        from: {x-order: 2, $ref: "#/components/schemas/Count"}
        to: {x-order: 3, $ref: "#/components/schemas/Count"}

    SeekRequest:
      type: object
      description: Where to move the offset.
      required: [to]
      additionalProperties: false
      properties:
        to: {oneOf: [{$ref: "#/components/schemas/Position"}, {$ref: "#/components/schemas/Count"}], description: "The position to move to."}
        partitions: {$ref: "#/components/schemas/Partitions"}
        note: {type: string, maxLength: 1000, description: A reason to keep in the history.}
        force: {type: boolean, description: "Seek even if that skips or repeats records."}
        expect: {$ref: "#/components/schemas/Expectation"}

    SeekResult:
      type: object
      description: What a seek did.
      required: [partitions, skipped, repeated, counts_twice]
      properties:
        partitions: {x-order: 1, $ref: "#/components/schemas/Spans"}
        skipped: {x-order: 2, $ref: "#/components/schemas/Count", description: "How many records will not be applied."}
        repeated: {x-order: 3, $ref: "#/components/schemas/Count", description: "How many records will be applied again."}
        counts_twice: {x-order: 4, $ref: "#/components/schemas/CountsTwice"}
        note: {x-order: 5, type: string}

    Expectation:
      type: object
      description: A move, as a refused seek showed it. Sent back with `force`, it makes the seek go exactly there, or be refused again if anything in it has changed.
      required: [seeks, partitions]
      properties:
        seeks: {x-order: 1, $ref: "#/components/schemas/Count", description: The table's seeks so far.}
        partitions: {x-order: 2, $ref: "#/components/schemas/Spans"}
        partial: {x-order: 3, $ref: "#/components/schemas/Count", description: "The writes applied so far of records that are applied in part."}
        gap: {x-order: 4, $ref: "#/components/schemas/Cause"}

    PauseRequest:
      type: object
      description: The partitions to pause or resume.
      additionalProperties: false
      properties:
        partitions: {$ref: "#/components/schemas/Partitions"}

    PauseResult:
      type: object
      description: The partitions that are paused now.
      required: [paused]
      properties:
        paused: {type: array, items: {type: integer}}

    TrimResult:
      type: object
      description: What a trim removed.
      required: [records, partitions]
      properties:
        records: {x-order: 1, $ref: "#/components/schemas/Count"}
        partitions: {x-order: 2, $ref: "#/components/schemas/Spans"}

    SegmentBatch:
      type: object
      description: What one of Segment's SDKs sends.
      required: [batch]
      properties:
        batch: {type: array, items: {$ref: "#/components/schemas/Write"}}

    Receipt:
      type: object
      description: The answer to a request whose writes are durable.
      required: [accepted, offsets]
      properties:
        accepted: {$ref: "#/components/schemas/Count", description: "How many writes were accepted."}
        offsets: {type: array, items: {$ref: "#/components/schemas/Place"}, description: "Empty for a public token, and for one in the URL."}
        rejected: {$ref: "#/components/schemas/Count", description: "How many of the writes are rejects. A request that is sent again under its key gets those of its first arrival."}
        rejects: {type: array, items: {$ref: "#/components/schemas/Reject"}, description: "The first 1,000 of them, or fewer if they are large. A public token, or one in the URL, is not shown them."}

    Counts:
      type: object
      description: What became of some records. The duplicate, ignored and rejected writes are among the `writes`.
      properties:
        records: {x-order: 2, $ref: "#/components/schemas/Count", description: "How many records were read."}
        writes: {x-order: 3, $ref: "#/components/schemas/Count", description: "How many writes they held."}
        duplicates: {x-order: 4, $ref: "#/components/schemas/Count", description: "Writes that were dropped because their id or idempotency key came before."}
        ignored: {x-order: 5, $ref: "#/components/schemas/Count", description: "Writes that matched no table, or by their operation or version did nothing."}
        rejected: {x-order: 6, $ref: "#/components/schemas/Count", description: "Writes that were set aside as rejects."}
        rows: {x-order: 7, $ref: "#/components/schemas/RowCounts"}

    RowCounts:
      type: object
      description: The rows that were stored.
      required: [inserted, changed, deleted]
      properties:
        inserted: {x-order: 1, $ref: "#/components/schemas/Count"}
        changed: {x-order: 2, $ref: "#/components/schemas/Count"}
        deleted: {x-order: 3, $ref: "#/components/schemas/Count"}

    Report:
      description: What an update did.
      required: [table, records, writes, duplicates, ignored, rejected, rows, complete, partitions, duration_ms]
      unevaluatedProperties: false
      allOf:
        - {$ref: "#/components/schemas/Counts"}
        - properties:
            table: {x-order: 1, type: string, description: "The name of the table, or of the stream that feeds it."}
            complete: {x-order: 8, type: boolean, description: "False if a pause, a bound, a seek or an open transaction stopped it short."}
            partitions: {x-order: 9, $ref: "#/components/schemas/Spans"}
            duration_ms: {x-order: 10, type: number, format: double}
            dry_run: {x-order: 11, type: boolean}
            error: {x-order: 13, $ref: "#/components/schemas/Problem"}
            gaps:
              x-order: 12
              type: array
              description: The gaps that the table's `on_gap` skipped.
              items: {$ref: "#/components/schemas/SkippedGap"}

    SkippedGap:
      type: object
      description: A gap that `on_gap` passed over.
      required: [cause, partitions]
      properties:
        cause: {x-order: 1, $ref: "#/components/schemas/Cause"}
        partitions: {x-order: 2, $ref: "#/components/schemas/Spans"}

    ReportList:
      type: object
      description: A report for each table.
      required: [updates]
      properties:
        updates: {type: array, items: {$ref: "#/components/schemas/Report"}}

    Event:
      description: One entry of a table's history.
      required: [kind, at]
      unevaluatedProperties: false
      allOf:
        - {$ref: "#/components/schemas/Counts"}
        - properties:
            kind: {$ref: "#/components/schemas/EventKind"}
            at: {type: string, format: date-time}
            table: {type: string, description: The table that a `fill` was for.}
            partitions: {$ref: "#/components/schemas/Spans"}
            duration_ms: {type: number, format: double}
            skipped: {$ref: "#/components/schemas/Count"}
            repeated: {$ref: "#/components/schemas/Count"}
            counts_twice: {$ref: "#/components/schemas/CountsTwice"}
            note: {type: string}
            cause: {$ref: "#/components/schemas/Cause"}
            changed: {type: array, items: {type: integer}, description: "The partitions that a `pause` or `resume` changed. An event that an earlier release stored lacks it."}
            paused: {type: array, items: {type: integer}, description: All the partitions that were paused afterwards.}
            discarded: {$ref: "#/components/schemas/Count"}

    History:
      type: object
      description: A page of a table's events, newest first.
      required: [updates, next]
      properties:
        updates: {x-order: 1, type: array, items: {$ref: "#/components/schemas/Event"}}
        next: {x-order: 2, $ref: "#/components/schemas/Next"}

    Depth:
      type: object
      description: How far a table is behind its queue. What cannot be known is null, never 0.
      required: [table, state, depth, oldest_age_seconds, rejects, last_success_at, last_error, partitions]
      properties:
        table: {x-order: 1, type: string, description: "The name of the table, or of the stream that feeds it."}
        stream: {x-order: 10, type: string, description: "The same name again, if it is that of a declared stream."}
        tables: {x-order: 11, type: array, items: {type: string}, description: "The tables that such a stream feeds, as far as the token may know them."}
        state: {x-order: 2, $ref: "#/components/schemas/State"}
        withdrawn: {x-order: 3, type: boolean, description: Set for a table that is no longer declared. It is listed until its last records are applied.}
        depth: {x-order: 4, type: [integer, "null"], format: int64, description: Records that are queued and not yet applied.}
        oldest_age_seconds: {x-order: 5, type: [number, "null"], format: double, description: "How long the oldest queued record has waited."}
        rejects: {x-order: 6, type: [integer, "null"], format: int64, description: "How many rejects there are."}
        last_success_at: {x-order: 7, type: [string, "null"], format: date-time, description: "When an update last succeeded."}
        last_error: {x-order: 8, type: [string, "null"], description: "Why updates are failing, if they are."}
        partitions:
          x-order: 9
          type: array
          items: {$ref: "#/components/schemas/PartitionDepth"}

    PartitionDepth:
      type: object
      description: One partition's part of a depth.
      required: [partition, low, offset, high, depth, paused]
      properties:
        partition: {x-order: 1, type: integer}
        low: {x-order: 2, $ref: "#/components/schemas/Count", description: "The first offset that the queue still holds."}
        offset: {x-order: 3, $ref: "#/components/schemas/Count", description: "The stored offset, where the next update begins."}
        high: {x-order: 4, $ref: "#/components/schemas/Count", description: "The offset that the next record will get."}
        depth: {x-order: 5, type: [integer, "null"], format: int64}
        paused: {x-order: 6, type: boolean}
        fill: {x-order: 7, type: integer, format: int64, description: Records before the offset that a new table has still to be filled with. They count in the depth.}

    DepthList:
      type: object
      description: The depths of some tables.
      required: [tables]
      properties:
        tables: {type: array, items: {$ref: "#/components/schemas/Depth"}}

    Activity:
      type: object
      description: What one server has done since it started.
      required: [server, tables]
      properties:
        server: {type: string, description: "Differs between servers, and after a restart."}
        tables:
          type: array
          items: {$ref: "#/components/schemas/TableActivity"}

    TableActivity:
      type: object
      description: One table's part of a server's activity.
      required: [table, accepted, merged, rows]
      properties:
        table: {x-order: 1, type: string}
        accepted: {x-order: 2, $ref: "#/components/schemas/Count", description: Writes acknowledged.}
        merged: {x-order: 3, $ref: "#/components/schemas/Count", description: Writes that took effect.}
        rows: {x-order: 4, $ref: "#/components/schemas/Count", description: Rows stored for them.}

    Rights:
      type: object
      description: What a token may do.
      required: [scopes, tables]
      properties:
        scopes: {type: array, items: {$ref: "#/components/schemas/Scope"}}
        tables: {type: [array, "null"], items: {type: string}, description: "The tables and streams that it is limited to, or null for all."}

    Health:
      type: object
      description: The answer to a probe.
      required: [status]
      properties:
        status: {type: string}

    RowPage:
      type: object
      description: A page of rows.
      required: [rows, next]
      properties:
        rows: {type: array, items: {type: object, x-go-type: "map[string]json.RawMessage"}}
        next: {$ref: "#/components/schemas/Next"}

    Record:
      type: object
      description: One request's writes to one partition, as the queue holds them.
      required: [topic, partition, offset, timestamp, timestamp_type, key]
      properties:
        topic: {type: string}
        partition: {type: integer}
        offset: {$ref: "#/components/schemas/Count"}
        timestamp: {type: string, format: date-time}
        timestamp_type: {type: string, enum: [log_append_time, create_time]}
        key: {type: [string, "null"]}
        idempotency_key: {type: string}
        writes: {type: array, items: {x-go-type: json.RawMessage}}
        value: {type: string, description: "In place of `writes`, if the record is not JSON."}
        value_base64: {type: string, contentEncoding: base64, description: "In place of `value`, if the record is not UTF-8."}

    Reject:
      type: object
      description: A write that was set aside, with its reason.
      required: [id, partition, offset, index, queued_at, write, error]
      properties:
        id: {x-order: 1, $ref: "#/components/schemas/Count"}
        partition: {x-order: 2, type: integer}
        offset: {x-order: 3, type: integer, format: int64, description: "-1 for a write that bypassed the queue."}
        index: {x-order: 4, type: integer, description: "The write's place in its record, from 0."}
        queued_at: {x-order: 5, type: string, format: date-time}
        write: {x-order: 6, type: [object, string], x-go-type: json.RawMessage, description: "The object as it was sent, or the text if it was anything else."}
        write_base64: {x-order: 7, type: string, contentEncoding: base64, description: "The write's bytes, if they are not UTF-8."}
        error: {x-order: 8, type: string, description: "Why the write was set aside."}
        table: {x-order: 9, type: string, description: "Set if only this table refused the write, while it was being filled."}

    RejectPage:
      type: object
      description: A page of rejects, oldest first.
      required: [count, last_id, rejects, next]
      properties:
        count: {$ref: "#/components/schemas/Count", description: "How many there are on all pages, of the `key` if one is given."}
        last_id: {$ref: "#/components/schemas/Count", description: "The last of those, to pass as `through`. It is 0 if there are none."}
        rejects: {type: array, items: {$ref: "#/components/schemas/Reject"}}
        next: {$ref: "#/components/schemas/Next"}

    RetryResult:
      description: What became of some rejects. Those counted as `rejected` are still there.
      required: [retried, records, writes, duplicates, ignored, rejected, rows]
      unevaluatedProperties: false
      allOf:
        - {$ref: "#/components/schemas/Counts"}
        - properties:
            retried: {x-order: 1, $ref: "#/components/schemas/Count"}

    DiscardResult:
      type: object
      description: How many rejects were discarded.
      required: [discarded]
      properties:
        discarded: {$ref: "#/components/schemas/Count"}

    Problem:
      type: object
      description: An error, as an RFC 9457 document.
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string, description: "What went wrong, and what to do about it."}
        code: {$ref: "#/components/schemas/ErrorCode"}
        index: {type: integer, description: "Which write is at fault, from 0."}
        envelope: {type: integer, description: "On a stream with an `envelope`: which of the body's objects holds that write, from 0."}
        line: {type: integer, description: "Its line in the body, from 1."}
        column: {type: string}
        stream: {type: string, description: The stream to send the request to instead.}
        reason: {type: string, description: "The `detail`, without the position of the write."}
        invalid:
          type: array
          maxItems: 10000
          description: "With `errors=all`: the body's objects that are refused, in order. The list ends at a syntax error, or with the 10,000th."
          items: {$ref: "#/components/schemas/InvalidObject"}
        queued: {type: string, enum: ["no", unknown], description: Whether a write that failed may have been kept.}
        applied: {$ref: "#/components/schemas/Report", description: What a failed update had committed.}
        partitions: {$ref: "#/components/schemas/Spans"}
        skipped: {$ref: "#/components/schemas/Count"}
        repeated: {$ref: "#/components/schemas/Count"}
        counts_twice: {$ref: "#/components/schemas/CountsTwice"}
        expect: {$ref: "#/components/schemas/Expectation"}
        trimmed: {$ref: "#/components/schemas/LogStart"}
        gap: {$ref: "#/components/schemas/Gap"}

    InvalidObject:
      type: object
      description: One of a body's objects, and why it is refused.
      required: [index, reason]
      properties:
        index: {x-order: 1, type: integer, description: "Its place among the body's objects, from 0. An envelope counts as one."}
        column: {x-order: 2, type: string}
        reason: {x-order: 3, type: string, description: "Its first fault, cut to about 300 bytes."}

    ErrorCode:
      type: string
      enum: [
        malformed, unauthorized, forbidden, not_found, method_not_allowed, too_slow, gap, backlog, needs_force,
        schema_changed, unsafe_topic, fed_by_stream, no_table, foreign_topic, too_large, unknown_encoding,
        invalid_write, invalid_definition, invalid_parameter, too_deep, busy, rate_limited, disk_full, unavailable]
      description: |-
        What went wrong. A code never changes its meaning.

        - `malformed` (400): the body or query cannot be parsed.
        - `unauthorized` (401): the token is missing or unknown.
        - `forbidden` (403): the token lacks the scope or the table.
        - `not_found` (404): there is no such route, table, stream or reject.
        - `method_not_allowed` (405): `Allow` lists the methods.
        - `too_slow` (408): the body took too long to arrive.
        - `gap` (409): the log has lost the stored offset.
        - `backlog` (409): queued writes, a fill or a stream's tables are in the way.
        - `needs_force` (409): it would skip, repeat or endanger writes.
        - `schema_changed` (409): the database's table no longer fits the definition.
        - `unsafe_topic` (409): the topic's settings could lose writes.
        - `fed_by_stream` (409): the table's queue is that of the stream that feeds it.
        - `no_table` (409): a stream with `partition_by` takes no write before it has a table.
        - `foreign_topic` (409): the stream reads someone else's topic, which is never changed.
        - `too_large` (413): the body or the result is over its limit.
        - `unknown_encoding` (415): the Content-Encoding is not gzip or zstd.
        - `invalid_write` (422): a write does not fit the table.
        - `invalid_definition` (422): the table cannot be declared so.
        - `invalid_parameter` (422): a parameter is unknown or out of range.
        - `too_deep` (429): the table has reached its `max_depth`.
        - `busy` (429): the server is at one of its limits.
        - `rate_limited` (429): the token is past its rate. `Retry-After` says for how long.
        - `disk_full` (503): the embedded queue has no room.
        - `unavailable` (503): a back end failed.

    LogStart:
      type: object
      description: Where the log now begins, in a partition that no longer holds the position asked for.
      required: [partition, low]
      properties:
        partition: {type: integer}
        low: {$ref: "#/components/schemas/Count"}

    Gap:
      type: object
      description: A partition whose log does not match the stored offset.
      required: [cause, partition, offset, low, high]
      properties:
        cause: {x-order: 1, $ref: "#/components/schemas/Cause"}
        partition: {x-order: 2, type: integer}
        offset: {x-order: 3, $ref: "#/components/schemas/Count"}
        low: {x-order: 4, $ref: "#/components/schemas/Count"}
        high: {x-order: 5, $ref: "#/components/schemas/Count"}
