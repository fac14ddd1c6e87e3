-- The Null engine hands each insert to the views and keeps no raw events, which spares ClickHouse the log that mergeq writes.
CREATE TABLE events (
    type LowCardinality(String),
    subject String,
    time DateTime64(3, 'UTC'),
    data Tuple(model LowCardinality(String), user String, ms UInt32, usage Tuple(input UInt32, output UInt32))
) ENGINE = Null;

CREATE TABLE usage_hourly (
    customer String, model LowCardinality(String), hour DateTime('UTC'), calls UInt64, input UInt64, output UInt64
) ENGINE = SummingMergeTree ORDER BY (customer, model, hour) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE MATERIALIZED VIEW to_hourly TO usage_hourly AS
SELECT subject AS customer, data.model AS model, toStartOfHour(time) AS hour,
    count() AS calls, sum(data.usage.input) AS input, sum(data.usage.output) AS output
FROM events WHERE type = 'llm.call' GROUP BY customer, model, hour;

-- quantileTiming is the quantile that ClickHouse's manual advises for response times in milliseconds.
CREATE TABLE usage_daily (
    customer String, day Date, users AggregateFunction(uniq, String), p95_ms AggregateFunction(quantileTiming(0.95), UInt32)
) ENGINE = AggregatingMergeTree ORDER BY (customer, day) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE MATERIALIZED VIEW to_daily TO usage_daily AS
SELECT subject AS customer, toDate(time) AS day, uniqState(data.user) AS users, quantileTimingState(0.95)(data.ms) AS p95_ms
FROM events WHERE type = 'llm.call' GROUP BY customer, day;

-- A summing table would drop the rows whose only sum is zero.
CREATE TABLE usage_monthly (
    customer String, month Date, input SimpleAggregateFunction(sum, UInt64)
) ENGINE = AggregatingMergeTree ORDER BY (customer, month) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE MATERIALIZED VIEW to_monthly TO usage_monthly AS
SELECT subject AS customer, toStartOfMonth(time) AS month, sum(data.usage.input) AS input
FROM events WHERE type = 'llm.call' GROUP BY customer, month
