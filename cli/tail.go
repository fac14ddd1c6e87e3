package cli

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/client"
)

type tailCommand struct {
	clientFlags
	tableArg
	From      string `placeholder:"POSITION" help:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as -30m (default: the first record not yet applied)."`
	To        string `placeholder:"POSITION" help:"Stop before this."`
	Partition []int  `placeholder:"N" help:"Only these partitions."`
	Limit     int64  `placeholder:"N" help:"Stop after so many records."`
	Follow    bool   `short:"f" help:"Wait for more, until interrupted."`
}

func (*tailCommand) Help() string {
	return `Each line is a write, after its record's time and PARTITION:OFFSET. With --json, each is a record.

Examples:

    mergeq tail page_stats --from latest --follow
    mergeq tail page_stats --from=-10m --json`
}

func (c *tailCommand) Run(ctx context.Context, console *Console) error {
	err := c.printRecords(ctx, console)
	if c.Follow && ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how following ends.
	}
	return err
}

func (c *tailCommand) printRecords(ctx context.Context, console *Console) error {
	query := client.RecordQuery{From: c.From, To: c.To, Partitions: c.Partition, Limit: c.Limit, Follow: c.Follow}
	body, err := c.client.Records(ctx, c.Table, query)
	if err != nil {
		return err
	}
	defer body.Close()
	return c.eachLine(body, func(text string) error {
		// A record's writes are shown as they were sent, so one may name a field twice.
		var line client.RecordLine
		decodeErr := json.Unmarshal([]byte(text), &line, jsontext.AllowDuplicateNames(true))
		if line.Error != nil {
			return line.Error
		}
		if c.JSON || decodeErr != nil {
			return console.printLine("%s", text)
		}
		return printWrites(console, line.Record)
	})
}

// printWrites prints a line for each write of a record. Another producer's record may have a value that is not writes.
func printWrites(console *Console, record client.Record) error {
	writes := record.Writes
	if record.Value != nil {
		writes = []jsontext.Value{record.Value}
	}
	queuedAt := record.Timestamp.Format("2006-01-02T15:04:05.000Z07:00")
	for _, write := range writes {
		if err := console.printLine("%s  %d:%d  %s", queuedAt, record.Partition, record.Offset, write); err != nil {
			return err
		}
	}
	return nil
}
