package cli

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json"

	"mergeq/internal/terminal"
	"mergeq/service/updater"
)

// partitioned is what commands for some of a table's partitions have in common.
type partitioned struct {
	remote
	named
	Partition []int `placeholder:"N" help:"Only these partitions."`
}

type seekCommand struct {
	partitioned
	To    string `required:"" placeholder:"POSITION" help:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as -30m."`
	Force bool   `help:"Go ahead although records are skipped or repeated."`
	Note  string `help:"Why, for the table's history."`
}

func (*seekCommand) Help() string {
	return `Without --force, it only says how many records would be skipped or repeated.

Example:

    mergeq seek page_stats --to latest --force --note "drop the load test"`
}

func (c *seekCommand) Run(ctx context.Context, console *Console) error {
	body, err := json.Marshal(map[string]any{"to": c.To, "partitions": c.Partition, "force": c.Force, "note": c.Note})
	if err != nil {
		return err
	}
	var sought updater.Sought
	return c.show(ctx, console, c.to(http.MethodPost, "/seek").With(body), &sought, func() error {
		out := terminal.Table{{"PARTITION", "FROM", "TO"}}
		for _, span := range sought.Partitions {
			out.Add(span.Partition, span.From, span.To)
		}
		return errors.Join(out.Print(console.Out),
			console.say("Skipped %s; the next update repeats %d.", terminal.Count(sought.Skipped, "record"), sought.Repeated))
	})
}

type pauseCommand struct{ partitioned }

func (c *pauseCommand) Run(ctx context.Context, console *Console) error {
	return c.setPaused(ctx, console, "/pause")
}

type resumeCommand struct{ partitioned }

func (c *resumeCommand) Run(ctx context.Context, console *Console) error {
	return c.setPaused(ctx, console, "/resume")
}

func (c *partitioned) setPaused(ctx context.Context, console *Console, route string) error {
	var answer struct {
		Paused []int `json:"paused"`
	}
	return c.show(ctx, console, c.to(http.MethodPost, route).Where(query("partition", c.Partition)), &answer, func() error {
		if len(answer.Paused) == 0 {
			return console.say("No partition of %s is paused.", c.Table)
		}
		return console.say("Paused partitions of %s: %v. Writes are still queued.", c.Table, answer.Paused)
	})
}

type trimCommand struct {
	remote
	named
}

func (c *trimCommand) Run(ctx context.Context, console *Console) error {
	var trimmed updater.Trimmed
	return c.show(ctx, console, c.to(http.MethodPost, "/trim"), &trimmed, func() error {
		return console.say("Removed %s from the queue of %s.", terminal.Count(trimmed.Records, "applied record"), c.Table)
	})
}
