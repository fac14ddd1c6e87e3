package main

import (
	"context"
	"strings"

	"mergeq/bench/report"
	"mergeq/bench/rig"
)

// A benchmark is one case: contenders that run in turn, and the rows that compare them.
type benchmark struct {
	name    string
	measure measure
	// long marks a case that moves a gigabyte or more.
	long bool
	// engine is the database server of the case. The default is PostgreSQL.
	engine rig.Engine
}

type measure func(context.Context, *lab) ([]report.Row, error)

var ownCases = []benchmark{
	{name: "single", measure: singleWrites},
	{name: "latency", measure: oneConnection},
	{name: "batch", measure: wholePath},
	{name: "batch-one", measure: oneClient},
	{name: "client-go", measure: durableCalls},
	{name: "client-scripts", measure: scriptClients},
	{name: "distinct", measure: distinctUpdate},
	{name: "partitions", measure: partitionedUpdates},
	{name: "keys", measure: keyedUpdate},
	{name: "rejects-rare", measure: rejectingUpdate(1_000_000, 3)},
	{name: "rejects-common", measure: rejectingUpdate(100, 20)},
	{name: "fixed", measure: fixedCosts},
	{name: "depth-embedded", measure: manyDepths(rig.Embedded)},
	{name: "depth-kafka", measure: manyDepths(rig.Kafka)},
	{name: "shapes-embedded", measure: shapes(rig.Embedded)},
	{name: "shapes-kafka", measure: shapes(rig.Kafka)},
	{name: "offsets", measure: offsetRoutes},
	{name: "pending", measure: pendingRows},
	{name: "streams", measure: streamScenarios, long: true},
	{name: "events", measure: eventRollUps, long: true},
	{name: "ids", measure: rememberedIDs, long: true},
	{name: "file", measure: fileLoad, long: true},
	{name: "memory", measure: flatMemory, long: true},
}

var peerCases = []benchmark{
	{name: "bridge", measure: againstBridge},
	{name: "clickhouse", measure: againstClickHouse},
	{name: "spark", measure: againstSpark},
	{name: "debezium-hot", measure: againstDebeziumHot},
	{name: "debezium-empty", measure: againstDebeziumDistinct(emptyPath, false, 3)},
	{name: "debezium-full", measure: againstDebeziumDistinct(fullPath, true, 2)},
	{name: "mysql-hot", measure: againstDebeziumHotPartitioned, engine: rig.MySQL},
	{name: "mysql-empty", measure: againstDebeziumDistinct(emptyPath, false, 2), engine: rig.MySQL},
	{name: "mysql-full", measure: againstDebeziumDistinct(fullPath, true, 2), engine: rig.MySQL},
	{name: "mariadb-hot", measure: againstDebeziumHotPartitioned, engine: rig.MariaDB},
	{name: "mariadb-empty", measure: againstDebeziumDistinct(emptyPath, false, 2), engine: rig.MariaDB},
	{name: "mariadb-full", measure: againstDebeziumDistinct(fullPath, true, 2), engine: rig.MariaDB},
}

func names(cases []benchmark) string {
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	return strings.Join(names, ", ")
}
