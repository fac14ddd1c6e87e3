// Package upload queues the writes of files and pipes of any size: in order, once, and in constant memory.
package upload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"mergeq/client"
	"mergeq/input/sheet"
	"mergeq/input/spelling"
	"mergeq/table"
)

// Options say how to read and send.
type Options struct {
	sheet.Options
	Format  Format
	Charset spelling.Charset
	// Resume is where an earlier upload of the same inputs stopped.
	Resume Mark
	// RetryFor is how long a request is tried again before the upload stops.
	RetryFor time.Duration
	// Retrying hears why a request is first tried again.
	Retrying func(error)
	// Wait asks the server to apply each request before it answers.
	Wait bool
	// Accepted, if set, hears the answer to each request that the server took.
	Accepted func(Receipt)
}

// A Receipt is the server's answer to one request.
type Receipt struct {
	Accepted int `json:"accepted"`
	// Rejected counts all of the request's rejects, of which the answer lists only the first.
	// It is nil if the writes are queued and not applied yet.
	Rejected *int `json:"rejected"`
}

// A BadWrite is the place where an input cannot be read, or is refused.
type BadWrite struct {
	Input  string
	Line   int
	Reason string
}

func (e *BadWrite) Error() string { return fmt.Sprintf("%s, line %d: %s", e.Input, e.Line, e.Reason) }

type upload struct {
	Options
	client     *client.Client
	definition table.Definition
	input      *decoded

	mark Mark
	// reachedQueue is the key of the last request that the server said its queue may have kept.
	reachedQueue string
	// toSkip and held take the upload to where Resume says.
	toSkip    int
	held      batch
	heldCount int
}

// Run sends one request at a time, which keeps the order. When it fails, every write before the
// Mark is queued, and none after it.
func Run(ctx context.Context, c *client.Client, name string, inputs []Input, options Options) (Mark, error) {
	u := &upload{Options: options, client: c, mark: options.Resume, toSkip: options.Resume.Queued}
	_, err := c.Call(ctx, client.To(http.MethodGet, name, ""), &u.definition)
	if err == nil {
		err = u.findArrays(ctx)
	}
	for i := 0; err == nil && i < len(inputs); i++ {
		err = u.read(ctx, inputs[i])
	}
	if err == nil && (u.toSkip > 0 || u.mark.InDoubt > 0) {
		err = fmt.Errorf("the input has too few writes to resume at %s: give the same input as before", options.Resume)
	}
	return u.mark, err
}

// findArrays asks which json columns are arrays in the database, since their CSV cells may hold {a,b}.
func (u *upload) findArrays(ctx context.Context) error {
	if !slices.ContainsFunc(u.definition.Columns, func(c table.ColumnDefinition) bool { return c.Type == table.JSON }) {
		return nil
	}
	var answer struct {
		Arrays map[string]table.Type `json:"arrays"`
	}
	_, err := u.client.Call(ctx, client.To(http.MethodGet, u.definition.Name, "/arrays"), &answer)
	if _, refused := errors.AsType[*client.Problem](err); refused {
		return nil // An older server has no such route. Then cells must hold JSON, and any other is refused.
	}
	u.Arrays = answer.Arrays
	return err
}

func (u *upload) read(ctx context.Context, input Input) error {
	raw, err := input.Open()
	if err != nil {
		return err
	}
	defer raw.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	u.input = &decoded{raw: raw, name: input.Name, definition: &u.definition, options: u.Options}
	for c := range cut(ctx, u.input) {
		if err := cmp.Or(u.resume(ctx, c.batch), c.err); err != nil || c.last {
			return err
		}
	}
	return ctx.Err()
}

// resume drops the writes that an earlier upload queued, and sends those that it left in doubt
// as the very same request. Then it sends the rest.
func (u *upload) resume(ctx context.Context, b batch) error {
	var count int
	if u.toSkip > 0 {
		_, b, count = b.split(u.toSkip)
		u.toSkip -= count
	}
	if u.toSkip == 0 && u.mark.InDoubt > 0 {
		var head batch
		if head, b, count = b.split(u.mark.InDoubt - u.heldCount); u.heldCount == 0 {
			u.held = batch{line: head.line}
		}
		if u.held.text, u.heldCount = append(u.held.text, head.text...), u.heldCount+count; u.heldCount == u.mark.InDoubt {
			if err := u.send(ctx, u.held); err != nil {
				return err
			}
		}
	}
	if !b.isEmpty() && (u.toSkip > 0 || u.mark.InDoubt > 0) {
		return u.input.blame(b, "not valid JSON, and before the place to resume at: give the same input as before")
	}
	return u.send(ctx, b)
}
