package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/cli/terminal"
	"mergeq/cli/upload"
	"mergeq/input/sheet"
	"mergeq/input/spelling"
)

type writeCommand struct {
	remote
	named
	Files     []string           `arg:"" optional:"" name:"file" predictor:"file" help:"JSON, NDJSON or CSV, plain or gzip (default: standard input, also -)."`
	Format    upload.Format      `enum:",json,csv" default:"" placeholder:"json|csv" help:"The format (default: by the file's name, or its first character)."`
	DateOrder spelling.DateOrder `enum:",dmy,mdy" default:"" placeholder:"dmy|mdy" help:"How to read 03/04/2024."`
	Decimal   spelling.Mark      `enum:",point,comma" default:"" placeholder:"point|comma" help:"The mark before a number's fraction."`
	Encoding  spelling.Charset   `placeholder:"NAME" help:"The input's encoding, such as windows-1252 (default: UTF-8)."`
	Null      string             `placeholder:"MARK" help:"A CSV file's own mark for a missing value, such as NULL."`
	Ignore    []string           `placeholder:"HEADING" help:"Columns of a CSV file to pass over."`
	Resume    upload.Mark        `placeholder:"MARK" help:"Go on from where a run on the same input stopped, as it printed."`
	RetryFor  time.Duration      `default:"1m" help:"How long to keep trying a server that is down or busy."`
	Wait      bool               `help:"Have each request applied before the next is sent, and count the rejects."`
}

// writeCounts is what the server has applied of an upload, as it does with --wait and in direct mode.
type writeCounts struct{ applied, rejected int }

func (w *writeCounts) add(receipt upload.Receipt) {
	if receipt.Rejected != nil {
		w.applied += receipt.Accepted - *receipt.Rejected
		w.rejected += *receipt.Rejected
	}
}

func (*writeCommand) Help() string {
	return `Writes are queued in the input's order, and a retry never counts twice. At a bad write it stops,
with everything before that queued and nothing after.

Examples:

    mergeq write page_stats monday.ndjson.gz tuesday.csv
    mergeq write orders orders.csv --date-order dmy --decimal comma
    echo '{"page": "/", "views": 1}' | mergeq write page_stats`
}

func (c *writeCommand) Run(ctx context.Context, console *Console) error {
	if len(c.Files) == 0 {
		c.Files = []string{"-"}
	}
	size, err := totalSize(c.Files)
	if err != nil {
		return err
	}
	bar := newBar(console, size, size > 0 || !isTerminal(console.In))
	var result writeCounts
	options := upload.Options{
		Options: sheet.Options{Options: spelling.Options{DateOrder: c.DateOrder, Decimal: c.Decimal}, Ignore: c.Ignore, Null: c.Null},
		Format:  c.Format, Charset: c.Encoding, Resume: c.Resume, RetryFor: c.RetryFor, Wait: c.Wait, Accepted: result.add,
		Retrying: func(err error) {
			_ = bar.Clear()
			console.remark("Trying again for up to %s: %v", c.RetryFor, err)
		},
	}
	start := time.Now()
	mark, err := upload.Run(ctx, c.client, c.Table, inputs(c.Files, console.In, bar), options)
	_ = bar.Finish() // The bar is only a courtesy.
	var printing error
	switch {
	case c.JSON:
		printing = c.printJSON(console, mark, result, err)
	case err == nil:
		printing = c.printSummary(console, mark.Queued-c.Resume.Queued, result, time.Since(start))
	}
	if result.rejected > 0 && !c.JSON {
		console.remark("Rejected %s: see mergeq rejects %s", terminal.Count(result.rejected, "write"), c.Table)
	}
	return cmp.Or(printing, explainStop(mark, err))
}

func (c *writeCommand) printSummary(console *Console, queued int, result writeCounts, took time.Duration) error {
	summary := fmt.Sprintf("Queued %s for %s in %.1f s.", terminal.Count(queued, "write"), c.Table, took.Seconds())
	if c.Wait {
		summary += fmt.Sprintf(" Applied %s.", terminal.Count(result.applied, "write"))
	}
	if waiting := queued - result.applied - result.rejected; c.Wait && waiting > 0 {
		summary += fmt.Sprintf(" The server answered before it could apply %s.", terminal.Count(waiting, "write"))
	}
	return console.say("%s", summary)
}

func (c *writeCommand) printJSON(console *Console, mark upload.Mark, done writeCounts, failure error) error {
	result := map[string]any{"table": c.Table, "queued": mark.Queued, "in_doubt": mark.InDoubt}
	if c.Wait || done != (writeCounts{}) {
		result["applied"], result["rejected"] = done.applied, done.rejected
	}
	if failure != nil {
		result["error"], result["resume"] = flagNames.Replace(failure.Error()), mark.String()
	}
	if bad, ok := errors.AsType[*upload.BadWrite](failure); ok {
		result["file"], result["line"] = bad.Input, bad.Line
	}
	text, err := json.Marshal(result, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return console.say("%s", text)
}

// explainStop adds what was and was not queued, and how to go on.
func explainStop(mark upload.Mark, err error) error {
	if err == nil {
		return nil
	}
	stop, queued := &exitError{error: err, code: exitCode(err)}, terminal.Count(mark.Queued, "write")
	switch {
	case mark.InDoubt > 0:
		stop.code = exitInDoubt
		stop.advice = fmt.Sprintf("Queued: the first %s. Unanswered, so perhaps queued: the next %s. Not queued: the rest. To go on and count nothing twice, run the same command with --resume %s",
			queued, terminal.Count(mark.InDoubt, "write"), mark)
	case mark.Queued == 0:
		stop.advice = "Nothing was queued."
	case stop.code == exitInvalid:
		stop.advice = fmt.Sprintf("Queued: the %s before that one. Not queued: it and all after it. Once it is put right, run the same command with --resume %s", queued, mark)
	default:
		stop.advice = fmt.Sprintf("Queued: the first %s. Not queued: the rest. To go on, run the same command with --resume %s", queued, mark)
	}
	return stop
}
