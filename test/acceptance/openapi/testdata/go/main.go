// This program uses the client that oapi-codegen has generated beside it. An unexpected answer makes it panic.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
)

const odd = 1<<53 + 1

var (
	ctx    = context.Background()
	client = must(NewClientWithResponses(os.Args[1]))
)

func main() {
	declare()
	write()
	readQueue()
	update()
	readResults()
	provokeProblems()
}

func declare() {
	columns := []Column{
		{Name: "k", Type: new(ColumnType("text"))},
		{Name: "n", Type: new(ColumnType("int")), Merge: new(ColumnMerge("sum"))},
	}
	definition := Definition{Key: &[]string{"k"}, Columns: &columns}
	fmt.Println("declared table", *must(client.DeclareTableWithResponse(ctx, "counter", nil, definition)).JSON201.Name)

	var id WriteID
	check(id.FromPath("k"))
	fmt.Println("declared stream", *must(client.DeclareStreamWithResponse(ctx, "events", nil, StreamDefinition{Id: &id})).JSON201.Name)

	definition.Stream = new("events")
	fmt.Println("declared table", *must(client.DeclareTableWithResponse(ctx, "totals", nil, definition)).JSON201.Name)
}

func write() {
	var one Writes
	check(one.FromWrite(count("a", odd)))
	fmt.Println("wrote", must(client.WriteWithResponse(ctx, "counter", nil, one)).JSON202.Accepted)

	overflow := batch(count("b", math.MaxInt64), count("b", math.MaxInt64))
	fmt.Println("wrote", must(client.WriteWithResponse(ctx, "counter", &WriteParams{IdempotencyKey: new("batch")}, overflow)).JSON202.Accepted)
	fmt.Println("wrote", must(client.WriteToStreamWithResponse(ctx, "events", nil, one)).JSON202.Accepted, "to the stream")
}

func readQueue() {
	depth := must(client.GetDepthWithResponse(ctx, "counter")).JSON200
	fmt.Println("depth", *depth.Depth, depth.State)

	records := must(client.ListRecordsWithResponse(ctx, "counter", &ListRecordsParams{Partition: &Partitions{0}}))
	for line := range bytes.Lines(records.Body) {
		var record Record
		check(json.Unmarshal(line, &record))
		fmt.Println("record", record.Offset, countIn((*record.Writes)[0]))
	}
}

func update() {
	for _, report := range []*Report{
		must(client.UpdateWithResponse(ctx, "counter", nil)).JSON200,
		must(client.UpdateStreamWithResponse(ctx, "events", nil)).JSON200,
	} {
		fmt.Printf("updated %s: %d writes, %d rejected, %d inserted\n", report.Table, report.Writes, report.Rejected, report.Rows.Inserted)
	}
}

func readResults() {
	for _, row := range must(client.ListRowsWithResponse(ctx, "counter", nil)).JSON200.Rows {
		fmt.Printf("row %s %s\n", bytes.Trim(row["k"], `"`), row["n"])
	}
	totals := must(client.ListRowsWithResponse(ctx, "totals", &ListRowsParams{Key: &[]string{"a"}})).JSON200
	fmt.Printf("total %s\n", totals.Rows[0]["n"])
	fmt.Println("reject", countIn(must(client.ListRejectsWithResponse(ctx, "counter", nil)).JSON200.Rejects[0].Write))
	fmt.Println("retried", must(client.RetryRejectsWithResponse(ctx, "counter", nil)).JSON200.Retried)
	events := must(client.ListHistoryWithResponse(ctx, "counter", nil)).JSON200.Updates
	fmt.Println("history", events[len(events)-1].Kind)
}

func provokeProblems() {
	params := &WriteParams{Errors: new(WriteParamsErrorsAll)}
	problem := must(client.WriteWithResponse(ctx, "counter", params, batch(count("c", 1), count("c", "many")))).ApplicationproblemJSONDefault
	invalid := (*problem.Invalid)[0]
	fmt.Printf("problem %d %s: object %d, column %s\n", problem.Status, problem.Code, invalid.Index, *invalid.Column)

	var seek SeekRequest
	check(seek.To.FromCount(0))
	problem = must(client.SeekWithResponse(ctx, "counter", nil, seek)).ApplicationproblemJSONDefault
	fmt.Printf("problem %d %s: %d repeated\n", problem.Status, problem.Code, *problem.Repeated)

	problem = must(client.GetTableWithResponse(ctx, "absent")).ApplicationproblemJSONDefault
	fmt.Println("problem", problem.Status, problem.Code)
}

func count(key string, n any) Write {
	return Write{AdditionalProperties: map[string]any{"k": key, "n": n}}
}

func countIn(write json.RawMessage) int64 {
	var fields struct{ N int64 }
	check(json.Unmarshal(write, &fields))
	return fields.N
}

func batch(list ...Write) Writes {
	var writes Writes
	check(writes.FromWriteList(list))
	return writes
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
