package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/client"
)

type tailCommand struct {
	remote
	named
	From      string `placeholder:"POSITION" help:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as -30m (default: the first record not yet applied)."`
	To        string `placeholder:"POSITION" help:"Stop before this."`
	Partition []int  `placeholder:"N" help:"Only these partitions."`
	Limit     int    `placeholder:"N" help:"Stop after so many records."`
	Follow    bool   `short:"f" help:"Wait for more, until interrupted."`
}

func (*tailCommand) Help() string {
	return `Each line is a write, after its record's time and PARTITION:OFFSET. With --json, each is a record.

Examples:

    mergeq tail page_stats --from latest --follow
    mergeq tail page_stats --from=-10m --json`
}

// A record is a line of the answer. The last may be an error instead.
type record struct {
	Partition int              `json:"partition"`
	Offset    int64            `json:"offset"`
	Timestamp time.Time        `json:"timestamp"`
	Writes    []jsontext.Value `json:"writes"`
	Value     jsontext.Value   `json:"value"`
	Error     *client.Problem  `json:"error"`
}

func (c *tailCommand) Run(ctx context.Context, console *Console) error {
	request := c.to(http.MethodGet, "/records").Where(query("from", c.From, "to", c.To, "partition", c.Partition, "limit", c.Limit, "follow", c.Follow))
	err := c.eachLine(ctx, request, func(line string) error {
		var r record
		switch err := json.Unmarshal([]byte(line), &r, jsontext.AllowDuplicateNames(true)); {
		case r.Error != nil:
			return r.Error
		case c.JSON, err != nil:
			return console.say("%s", line)
		}
		return r.print(console)
	})
	if c.Follow && ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how following ends.
	}
	return err
}

func (r *record) print(console *Console) error {
	if r.Value != nil {
		r.Writes = []jsontext.Value{r.Value}
	}
	place := fmt.Sprintf("%s  %d:%d", r.Timestamp.Format("2006-01-02T15:04:05.000Z07:00"), r.Partition, r.Offset)
	for _, write := range r.Writes {
		if err := console.say("%s  %s", place, write); err != nil {
			return err
		}
	}
	return nil
}
