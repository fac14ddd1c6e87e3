// Driver carries out a plan with the Go client. ../plan_test.go describes the plan, and ../driver_test.go the events.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"strconv"
	"sync"
	"time"

	"mergeq/client"
)

type step struct {
	Seq              int
	K, Amount, Spoil string
	Big              int64 `json:",string"`
	Wait             bool
}

type plan struct {
	Lanes        [][]step
	CloseSeconds int    `json:"close_seconds"`
	PendingKey   string `json:"pending_key"`
}

type row struct {
	K      string
	N      int
	Seqs   []int
	Big    int64
	Amount json.Number
}

type fields = map[string]any

func main() {
	ctx := context.Background()
	text, err := os.ReadFile(os.Args[3])
	check(err)
	var p plan
	check(json.Unmarshal(text, &p))

	c := &client.Client{URL: os.Args[1], Token: os.Args[2]}
	w := c.NewWriter("t", client.WriterOptions{OnError: func(failure *client.WriteError) { emitFailure("callback", failure) }})
	var lanes sync.WaitGroup
	for _, lane := range p.Lanes {
		lanes.Go(func() {
			for _, s := range lane {
				send(ctx, w, s)
			}
		})
	}
	lanes.Wait()
	_, err = io.Copy(io.Discard, os.Stdin)
	check(err)
	closeWriter(ctx, w, time.Duration(p.CloseSeconds)*time.Second)
	if p.PendingKey != "" {
		read(ctx, c, p.PendingKey)
	}
}

func send(ctx context.Context, w *client.Writer, s step) {
	write := fields{"k": s.K, "n": 1, "seqs": []int{s.Seq}, "big": s.Big, "amount": json.Number(s.Amount)}
	if s.Spoil != "" {
		write[s.Spoil] = "spoilt " + strconv.Itoa(s.Seq)
	}
	if !s.Wait {
		check(w.Write(ctx, write))
		return
	}
	err := w.WriteAndWait(ctx, write)
	if failure, ok := errors.AsType[*client.WriteError](err); ok {
		emitFailure("raised", failure)
		return
	}
	check(err)
	emit("durable", fields{"seqs": []int{s.Seq}})
}

func closeWriter(ctx context.Context, w *client.Writer, deadline time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	err := w.Close(ctx)
	if left, ok := errors.AsType[*client.CloseError](err); ok {
		emit("unsent", fields{"seqs": seqsOf(left.Unsent)})
		emit("unknown", fields{"seqs": seqsOf(left.Unknown)})
		return
	}
	check(err)
}

func read(ctx context.Context, c *client.Client, pendingKey string) {
	emitDepth(ctx, c)
	pending, _, err := client.ReadRow[row](ctx, c, "t", client.RowQuery{Key: []string{pendingKey}, Pending: true})
	check(err)
	emitRow("pending", pending)
	report, err := c.Update(ctx, "t", client.UpdateOptions{})
	check(err)
	emit("update", fields{"writes": report.Value.Writes, "duplicates": report.Value.Duplicates})
	emitDepth(ctx, c)
	for r, err := range client.ReadRows[row](ctx, c, "t", client.RowQuery{Limit: 100}) {
		check(err)
		emitRow("row", r)
	}
}

func emitDepth(ctx context.Context, c *client.Client) {
	depth, err := c.Depth(ctx, "t")
	check(err)
	emit("depth", fields{"depth": *depth.Value.Depth})
}

func emitRow(kind string, r row) {
	big := strconv.FormatInt(r.Big, 10)
	emit(kind, fields{"row": fields{"k": r.K, "n": r.N, "seqs": r.Seqs, "big": big, "amount": r.Amount.String()}})
}

func emitFailure(kind string, failure *client.WriteError) {
	emit(kind, fields{"seqs": seqsOf(failure.Writes), "reason": failure.Err.Error(), "unknown": failure.Unknown})
}

func seqsOf(writes []json.RawMessage) (seqs []int) {
	for _, text := range writes {
		var write struct{ Seqs []int }
		check(json.Unmarshal(text, &write))
		seqs = append(seqs, write.Seqs...)
	}
	return seqs
}

// emit prints a line in one write, so the lines of several goroutines do not mix.
func emit(kind string, event fields) {
	event["kind"] = kind
	check(json.NewEncoder(os.Stdout).Encode(event))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
