package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/schollz/progressbar/v3"

	"mergeq/cli/terminal"
	"mergeq/cli/upload"
	"mergeq/client"
	"mergeq/input/sheet"
	"mergeq/input/spelling"
)

type writeCommand struct {
	clientFlags
	tableArg
	Files     []string             `arg:"" optional:"" name:"file" predictor:"file" help:"JSON, NDJSON or CSV, plain or gzip (default: standard input, also -)."`
	Format    upload.Format        `enum:",json,csv" default:"" placeholder:"json|csv" help:"The format (default: by the file's name, or its first character)."`
	DateOrder spelling.DateOrder   `enum:",dmy,mdy" default:"" placeholder:"dmy|mdy" help:"How to read 03/04/2024."`
	Decimal   spelling.DecimalMark `enum:",point,comma" default:"" placeholder:"point|comma" help:"The mark before a number's fraction."`
	Encoding  spelling.Charset     `placeholder:"NAME" help:"The input's encoding, such as windows-1252 (default: UTF-8)."`
	Null      string               `placeholder:"MARK" help:"A CSV file's own mark for a missing value, such as NULL."`
	Ignore    []string             `placeholder:"HEADING" help:"Columns of a CSV file to pass over."`
	Resume    upload.Mark          `placeholder:"MARK" help:"Go on from where a run on the same input stopped, as it printed."`
	RetryFor  time.Duration        `default:"1m" help:"How long to keep trying a server that is down or busy."`
	Wait      bool                 `help:"Have each request applied before the next is sent, and count the rejects."`
}

func (*writeCommand) Help() string {
	return `Writes are queued in the input's order, and a retry never counts twice. At a bad write it stops,
with everything before that queued and nothing after.

Examples:

    mergeq write page_stats monday.ndjson.gz tuesday.csv
    mergeq write orders orders.csv --date-order dmy --decimal comma
    echo '{"page": "/", "views": 1}' | mergeq write page_stats`
}

// stdinPath is the file name that means standard input.
const stdinPath = "-"

func (c *writeCommand) Run(ctx context.Context, console *Console) error {
	if len(c.Files) == 0 {
		c.Files = []string{stdinPath}
	}
	size, err := totalSize(c.Files)
	if err != nil {
		return err
	}
	bar := newProgressBar(console, size)
	result := c.upload(ctx, console, bar)
	_ = bar.Finish() // A failure to draw the bar is no failure of the upload.

	if c.JSON {
		err = c.printResultJSON(console, result)
	} else {
		err = c.printResult(console, result)
	}
	if err != nil {
		return err
	}
	if result.err != nil {
		return withResumeAdvice(result.err, result.mark)
	}
	return nil
}

// An uploadResult is how far an upload came.
type uploadResult struct {
	mark upload.Mark
	// applied and rejected count the writes that the server has already merged, as it does with --wait and in direct mode.
	applied, rejected int
	took              time.Duration
	// err is why the upload stopped before the end of its input, or nil.
	err error
}

func (r *uploadResult) addReceipt(receipt client.Receipt) {
	if receipt.Rejected == nil {
		return // The writes are only queued.
	}
	r.applied += int(receipt.Accepted - *receipt.Rejected)
	r.rejected += int(*receipt.Rejected)
}

func (c *writeCommand) upload(ctx context.Context, console *Console, bar *progressbar.ProgressBar) uploadResult {
	var result uploadResult
	options := upload.Options{
		Options: sheet.Options{
			Options: spelling.Options{DateOrder: c.DateOrder, Decimal: c.Decimal},
			Ignore:  c.Ignore,
			Null:    c.Null,
		},
		Format:    c.Format,
		Charset:   c.Encoding,
		Resume:    c.Resume,
		RetryFor:  c.RetryFor,
		Wait:      c.Wait,
		OnReceipt: result.addReceipt,
		OnRetry: func(err error) {
			_ = bar.Clear() // At worst, the note shares a line with the bar.
			console.printNote("Trying again for up to %s: %s", c.RetryFor, describe(err))
		},
	}
	inputs := make([]upload.Input, len(c.Files))
	for i, path := range c.Files {
		inputs[i] = newInput(path, console.In, bar)
	}

	started := time.Now()
	result.mark, result.err = upload.Run(ctx, c.client, c.Table, inputs, options)
	result.took = time.Since(started)
	return result
}

func (c *writeCommand) printResult(console *Console, result uploadResult) error {
	if result.err == nil {
		if err := console.printLine("%s", c.summary(result)); err != nil {
			return err
		}
	}
	if result.rejected > 0 {
		console.printNote("Rejected %s: see mergeq rejects %s", terminal.Count(result.rejected, "write"), c.Table)
	}
	return nil
}

func (c *writeCommand) summary(result uploadResult) string {
	queued := result.mark.Queued - c.Resume.Queued
	text := fmt.Sprintf("Queued %s for %s in %.1f s.", terminal.Count(queued, "write"), c.Table, result.took.Seconds())
	if !c.Wait {
		return text
	}
	text += fmt.Sprintf(" Applied %s.", terminal.Count(result.applied, "write"))
	if waiting := queued - result.applied - result.rejected; waiting > 0 {
		text += fmt.Sprintf(" The server answered before it could apply %s.", terminal.Count(waiting, "write"))
	}
	return text
}

func (c *writeCommand) printResultJSON(console *Console, result uploadResult) error {
	fields := map[string]any{"table": c.Table, "queued": result.mark.Queued, "in_doubt": result.mark.InDoubt}
	if c.Wait || result.applied != 0 || result.rejected != 0 {
		fields["applied"] = result.applied
		fields["rejected"] = result.rejected
	}
	if result.err != nil {
		fields["error"] = describe(result.err)
		fields["resume"] = result.mark.String()
	}
	if bad, ok := errors.AsType[*upload.BadWrite](result.err); ok {
		fields["file"] = bad.Input
		fields["line"] = bad.Line
	}
	text, err := json.Marshal(fields, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return console.printJSON(text)
}

// withResumeAdvice adds to an upload's error what was and was not queued, and how to go on.
func withResumeAdvice(err error, mark upload.Mark) error {
	stop := &exitError{error: err, code: exitCode(err)}
	queued := terminal.Count(mark.Queued, "write")
	switch {
	case mark.InDoubt > 0:
		stop.code = exitInDoubt
		stop.advice = fmt.Sprintf("Queued: the first %s. Unanswered, so perhaps queued: the next %s. Not queued: the rest. "+
			"To go on and count nothing twice, run the same command with --resume %s",
			queued, terminal.Count(mark.InDoubt, "write"), mark)
	case mark.Queued == 0:
		stop.advice = "Nothing was queued."
	case stop.code == exitInvalid:
		stop.advice = fmt.Sprintf("Queued: the %s before that one. Not queued: it and all after it. "+
			"Once it is put right, run the same command with --resume %s", queued, mark)
	default:
		stop.advice = fmt.Sprintf("Queued: the first %s. Not queued: the rest. "+
			"To go on, run the same command with --resume %s", queued, mark)
	}
	return stop
}

// unknownSize is the size of input that includes a pipe. The progress bar shows a spinner for it.
const unknownSize = -1

// totalSize returns the size of the inputs, or unknownSize. It finds a missing or empty file before anything is sent.
func totalSize(paths []string) (int64, error) {
	var total int64
	hasPipe := false
	for _, path := range paths {
		if path == stdinPath {
			hasPipe = true
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return 0, err
		case info.IsDir():
			return 0, fmt.Errorf("%s is a folder: name the files in it", path)
		case !info.Mode().IsRegular():
			hasPipe = true
		case info.Size() == 0:
			return 0, invalidInput(fmt.Errorf("%s is empty", path))
		default:
			total += info.Size()
		}
	}
	if hasPipe {
		return unknownSize, nil
	}
	return total, nil
}

// newProgressBar returns a bar that is drawn only on a terminal, and not while someone may be typing the input there.
func newProgressBar(console *Console, size int64) *progressbar.ProgressBar {
	mayBeTyped := size == unknownSize && isTerminal(console.In)
	return progressbar.NewOptions64(size,
		progressbar.OptionSetVisibility(isTerminal(console.Err) && !mayBeTyped),
		progressbar.OptionSetWriter(console.Err),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(25),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish())
}

func newInput(path string, stdin io.Reader, bar *progressbar.ProgressBar) upload.Input {
	if path == stdinPath {
		open := func() (io.ReadCloser, error) { return progressReader{io.NopCloser(stdin), bar}, nil }
		return upload.Input{Name: "standard input", Open: open}
	}
	open := func() (io.ReadCloser, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		return progressReader{file, bar}, nil
	}
	return upload.Input{Name: path, Open: open}
}

// A progressReader moves a bar as it is read.
type progressReader struct {
	io.ReadCloser
	bar *progressbar.ProgressBar
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	_ = r.bar.Add(n) // A bar that is past its end is no reason to stop.
	return n, err
}
