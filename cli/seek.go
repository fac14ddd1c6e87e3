package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"mergeq/cli/terminal"
	"mergeq/client"
)

// maxExpectations is how often a bare --force sends the server's figures back before it does without.
const maxExpectations = 3

type seekCommand struct {
	clientFlags
	tableArg
	partitionFlag
	To     string  `required:"" placeholder:"POSITION" help:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as -30m."`
	Force  bool    `help:"Go ahead although records are skipped or repeated."`
	Expect *string `placeholder:"MOVE" help:"With --force, make only this move, as a refused seek printed it."`
	Note   string  `help:"Why, for the table's history."`
}

func (*seekCommand) Help() string {
	return `Without --force, it only says how many records would be skipped or repeated, ` +
		`and prints the --expect that agrees to exactly that.

Example:

    mergeq seek page_stats --to latest
    mergeq seek page_stats --to latest --force --expect 0,0:120-125 --note "drop the load test"`
}

func (c *seekCommand) Run(ctx context.Context, console *Console) error {
	answer, err := c.seek(ctx)
	if refusal := needsForce(err); refusal != nil && refusal.Expect != nil {
		advice := "To do exactly that, run the same command with --force --expect " + formatExpectation(refusal.Expect)
		return &exitError{error: err, code: exitConflict, advice: advice}
	}
	if err != nil {
		return err
	}
	if c.JSON {
		return console.printJSON(answer.JSON)
	}

	result := answer.Value
	out := terminal.Table{{"PARTITION", "FROM", "TO"}}
	for _, span := range result.Partitions {
		out.Add(span.Partition, span.From, span.To)
	}
	if err := out.Print(console.Out); err != nil {
		return err
	}
	return console.printLine("Skipped %s; the next update repeats %d.", terminal.Count(result.Skipped, "record"), result.Repeated)
}

type seekAnswer = client.Answer[client.SeekResult]

func (c *seekCommand) seek(ctx context.Context) (seekAnswer, error) {
	switch {
	case c.Expect != nil && !c.Force:
		return seekAnswer{}, usageError("--expect goes with --force")
	case c.Expect != nil:
		expect, ok := parseExpectation(*c.Expect)
		if !ok {
			return seekAnswer{}, usageError("--expect takes what a refused seek printed, such as 0,0:120-125")
		}
		return c.send(ctx, client.SeekRequest{Force: true, Expect: expect})
	case c.Force:
		return c.seekRegardless(ctx)
	default:
		return c.send(ctx, client.SeekRequest{})
	}
}

// seekRegardless is a bare --force: it agrees to whatever the server says that the seek would do. It asks without
// force first, and sends the refusal's expectation back, so that a request which a proxy repeats still acts only once.
// It stops if another seek is made meanwhile, or if updates turn a skip into a replay.
func (c *seekCommand) seekRegardless(ctx context.Context) (seekAnswer, error) {
	var expect *client.Expectation
	var lastRefusal error
	for range 1 + maxExpectations {
		answer, err := c.send(ctx, client.SeekRequest{Force: expect != nil, Expect: expect})
		refusal := needsForce(err)
		if refusal == nil {
			return answer, err
		}
		if refusal.Expect == nil {
			return c.send(ctx, client.SeekRequest{Force: true}) // The server is of a release that has no expectations.
		}
		if expect != nil && !sameIntent(expect, refusal.Expect) {
			return seekAnswer{}, err
		}
		expect = refusal.Expect
		lastRefusal = err
	}

	// A long update moves the offset between any two requests, and waiting for its end would apply what is to be
	// skipped. So the seek goes without an expectation, unless the update could still pass its destination.
	toLatest := strings.ToLower(strings.TrimSpace(c.To)) == "latest"
	if !toLatest && !goesBack(expect) {
		return seekAnswer{}, lastRefusal
	}
	return c.send(ctx, client.SeekRequest{Force: true})
}

// sameIntent reports whether two expectations go in the same direction, with no other seek made between them.
func sameIntent(a, b *client.Expectation) bool {
	return a.Seeks == b.Seeks && goesBack(a) == goesBack(b)
}

// goesBack reports whether a move replays any records.
func goesBack(move *client.Expectation) bool {
	return slices.ContainsFunc(move.Partitions, func(span client.Span) bool { return span.To < span.From })
}

// send completes a request with the command's position, partitions and note, and sends it.
func (c *seekCommand) send(ctx context.Context, request client.SeekRequest) (seekAnswer, error) {
	to, err := json.Marshal(c.To)
	if err != nil {
		return seekAnswer{}, err
	}
	request.To = to
	request.Partitions = c.Partition
	request.Note = c.Note
	return c.client.Seek(ctx, c.Table, request)
}

// needsForce returns the server's refusal of a seek that is not forced as it must be, or nil if err is anything else.
func needsForce(err error) *client.Problem {
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok || problem.Code != client.ErrorCodeNeedsForce {
		return nil
	}
	return problem
}

const spanFormat = "%d:%d-%d"

// formatExpectation returns the value for --expect, which no shell needs quoted.
// It is SEEKS,PARTITION:FROM-TO,… and then any +PARTIAL and any gap's cause.
func formatExpectation(expect *client.Expectation) string {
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

// parseExpectation takes only what formatExpectation could have returned.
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
			expect.Gap = client.Cause(part)
		}
		if err != nil {
			return nil, false
		}
	}
	// Formatting it again exposes what the loop lets pass, such as parts out of order or text after a span.
	if len(expect.Partitions) == 0 || formatExpectation(expect) != text {
		return nil, false
	}
	return expect, true
}
