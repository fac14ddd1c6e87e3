package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/cli/terminal"
	"mergeq/client"
	"mergeq/service/checkpoint"
	"mergeq/service/fault"
)

// maxExpectations is how often a bare --force sends the server's figures back before it does without.
const maxExpectations = 3

type seekCommand struct {
	partitioned
	To     string  `required:"" placeholder:"POSITION" help:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as -30m."`
	Force  bool    `help:"Go ahead although records are skipped or repeated."`
	Expect *string `placeholder:"MOVE" help:"With --force, make only this move, as a refused seek printed it."`
	Note   string  `help:"Why, for the table's history."`
}

func (*seekCommand) Help() string {
	return `Without --force, it only says how many records would be skipped or repeated, and prints the --expect that agrees to exactly that.

Example:

    mergeq seek page_stats --to latest
    mergeq seek page_stats --to latest --force --expect 0,0:120-125 --note "drop the load test"`
}

func (c *seekCommand) Run(ctx context.Context, console *Console) error {
	var err error
	switch {
	case c.Expect != nil:
		err = c.seekAsExpected(ctx, console)
	case c.Force:
		err = c.seekRegardless(ctx, console)
	default:
		err = c.send(ctx, console, false, nil)
	}
	refusal := refusedSeek(err)
	if refusal == nil || refusal.Expect == nil {
		return err
	}
	advice := "To do exactly that, run the same command with --force --expect " + spellExpectation(refusal.Expect)
	return &exitError{err, exitConflict, advice}
}

func (c *seekCommand) seekAsExpected(ctx context.Context, console *Console) error {
	if !c.Force {
		return usageError("--expect goes with --force")
	}
	expect, ok := parseExpectation(*c.Expect)
	if !ok {
		return usageError("--expect takes what a refused seek printed, such as 0,0:120-125")
	}
	return c.send(ctx, console, true, expect)
}

// seekRegardless agrees to whatever the server says that the seek would do. It sends
// those figures back, so that a request which a proxy repeats still acts only once.
// It stops if another seek is made meanwhile, or if updates turn a skip into a replay.
func (c *seekCommand) seekRegardless(ctx context.Context, console *Console) error {
	var sent *client.Expectation
	var err error
	for range 1 + maxExpectations {
		err = c.send(ctx, console, sent != nil, sent)
		refusal := refusedSeek(err)
		if refusal == nil {
			return err
		}
		if refusal.Expect == nil {
			return c.send(ctx, console, true, nil) // The server is of a release that has no expectations.
		}
		if sent != nil && (refusal.Expect.Seeks != sent.Seeks || goesBack(refusal.Expect) != goesBack(sent)) {
			return err
		}
		sent = refusal.Expect
	}
	// A long update moves the offset between any two requests, and waiting for its end would apply what
	// is to be skipped. So the seek goes without figures, unless the update could still pass its destination.
	to, _ := checkpoint.ParsePosition(c.To, time.Now()) // The server has accepted it.
	if to != checkpoint.Latest && !goesBack(sent) {
		return err
	}
	return c.send(ctx, console, true, nil)
}

// goesBack reports whether a move replays any records.
func goesBack(move *client.Expectation) bool {
	return slices.ContainsFunc(move.Partitions, func(span client.Span) bool { return span.To < span.From })
}

func (c *seekCommand) send(ctx context.Context, console *Console, force bool, expect *client.Expectation) error {
	fields := map[string]any{"to": c.To, "partitions": c.Partition, "force": force, "note": c.Note}
	if expect != nil {
		fields["expect"] = expect
	}
	body, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	var sought client.SeekResult
	return c.show(ctx, console, c.to(http.MethodPost, "/seek").With(body), &sought, func() error {
		out := terminal.Table{{"PARTITION", "FROM", "TO"}}
		for _, span := range sought.Partitions {
			out.Add(span.Partition, span.From, span.To)
		}
		return errors.Join(out.Print(console.Out),
			console.say("Skipped %s; the next update repeats %d.", terminal.Count(sought.Skipped, "record"), sought.Repeated))
	})
}

// refusedSeek returns the answer that asks for force, or nil if err is anything else.
func refusedSeek(err error) *client.Problem {
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok || problem.Code != fault.NeedsForce {
		return nil
	}
	return problem
}

const spanFormat = "%d:%d-%d"

// spellExpectation writes SEEKS,PARTITION:FROM-TO,… and then any +PARTIAL and any gap's cause. No shell needs it quoted.
func spellExpectation(expect *client.Expectation) string {
	parts := []string{strconv.FormatInt(expect.Seeks, 10)}
	for _, span := range expect.Partitions {
		parts = append(parts, fmt.Sprintf(spanFormat, span.Partition, span.From, span.To))
	}
	if expect.Partial > 0 {
		parts = append(parts, fmt.Sprintf("%+d", expect.Partial))
	}
	if expect.Gap != "" {
		parts = append(parts, string(expect.Gap))
	}
	return strings.Join(parts, ",")
}

func parseExpectation(text string) (*client.Expectation, bool) {
	parts := strings.Split(text, ",")
	seeks, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil {
		return nil, false
	}
	expect := &client.Expectation{Seeks: seeks}
	for _, part := range parts[1:] {
		switch {
		case strings.HasPrefix(part, "+"):
			expect.Partial, err = strconv.ParseInt(part, 10, 64)
		case strings.Contains(part, ":"):
			var span client.Span
			_, err = fmt.Sscanf(part, spanFormat, &span.Partition, &span.From, &span.To)
			expect.Partitions = append(expect.Partitions, span)
		default:
			expect.Gap = checkpoint.Cause(part)
		}
		if err != nil {
			return nil, false
		}
	}
	// Spelling it again exposes whatever the loop passed over.
	return expect, len(expect.Partitions) > 0 && spellExpectation(expect) == text
}
