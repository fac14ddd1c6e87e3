package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"regexp"
	"strings"

	"mergeq/input/jsonseq"
	"mergeq/input/sheet"
	"mergeq/input/spelling"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/table"
)

// rowGrowth is the memory that converting a row can take, in multiples of its size.
const rowGrowth = 8

// csvHeader matches a first line with a separator, and no JSON before that.
var csvHeader = regexp.MustCompile(`^[^\s{[][^\r\n{[]*[,;\t|]`)

var errGrewTooLarge = fault.New(fault.TooLarge, `the writes take more than %d MiB as JSON: send fewer at a time, as "mergeq write" does`, intake.MaxBody>>20)

func (c *call) spellingOptions() spelling.Options {
	options := spelling.Options{DateOrder: spelling.DateOrder(c.query.Get("date_order")), Decimal: spelling.Mark(c.query.Get("decimal"))}
	if err := options.Check(); err != nil {
		c.refuse("%w", err)
	}
	return options
}

func (c *call) sendsCSV() bool {
	mediaType, _, _ := strings.Cut(c.r.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/csv")
}

// charsetLabel returns the charset that Content-Type names, or nothing.
func (c *call) charsetLabel() string {
	_, parameters, _ := strings.Cut(c.r.Header.Get("Content-Type"), ";")
	if parameters == "" || strings.EqualFold(strings.TrimSpace(parameters), "charset=utf-8") {
		return "" // Most requests are spared the parsing.
	}
	// Parameters that do not parse name no charset, and then the body must be UTF-8.
	_, values, _ := mime.ParseMediaType("text/plain;" + parameters)
	return values["charset"]
}

// readText reads writes, and decodes a named charset at once, so that every later bound is on the size as UTF-8.
func (a *API) readText(c *call) (*body, error) {
	sent, err := a.readBody(c)
	label := c.charsetLabel()
	if err != nil || label == "" {
		return sent, err
	}
	charset, err := spelling.CharsetOf(sent.data, label)
	if err == nil && charset.IsUTF8() {
		return sent, nil
	}
	defer sent.release()
	if err != nil {
		c.refuse("Content-Type: %w", err)
		return nil, c.err
	}
	text, err := c.decode(sent.data, charset, 0)
	if err != nil {
		text.release()
		return nil, err
	}
	return text, nil
}

// decode converts bytes to UTF-8, and names the line of any that are no character.
func (c *call) decode(data []byte, charset spelling.Charset, workspace int) (*body, error) {
	text, err := c.convert(charset.Text(bytes.NewReader(data)), workspace)
	if cause := spelling.Cause(err); cause != "" {
		err = lineFault(1+jsonseq.LineBreaks(text.data), &table.WriteError{Reason: err.Error(), Cause: cause})
	}
	return text, err
}

// convert reads a body that is made of another. It is charged and bounded like one that was sent,
// and must be released even after an error.
func (c *call) convert(from io.Reader, workspace int) (*body, error) {
	b := c.newBody()
	err := b.charge(workspace)
	if err == nil {
		err = b.fill(from, intake.MaxBody)
	}
	if errors.Is(err, errTooLarge) {
		err = errGrewTooLarge
	}
	return b, err
}

func (a *API) writeCSV(c *call, t *catalog.Stream, request intake.Request, options spelling.Options) (intake.Receipt, error) {
	rows := sheet.NewReader(spelling.Text(bytes.NewReader(request.Body)), &t.Table.Definition, sheet.Options{Options: options, Null: c.query.Get("null"), Arrays: t.Table.Arrays()})
	writes, err := c.convert(rows, rowGrowth*min(len(request.Body), sheet.MaxRow))
	if bad, ok := errors.AsType[*sheet.Error](err); ok {
		writes.release()
		if later := a.Service.Catalog.Recheck(c.ctx, t); later != nil {
			return a.writeCSV(c, later, request, options)
		}
		return intake.Receipt{}, lineFault(bad.Line, bad.WriteError())
	}
	defer writes.release()
	if err == nil {
		err = writes.chargeFor(intake.RecordMemory(t.Table, len(writes.data)))
	}
	if err != nil {
		return intake.Receipt{}, err
	}
	request.Body = writes.data
	receipt, err := a.Service.Intake.Write(c.ctx, t, request)
	if bad, ok := errors.AsType[*table.WriteError](err); ok {
		err = lineFault(lineOf(writes.data, bad), bad)
	}
	return receipt, err
}

// getArrays tells a client that converts CSV itself what a definition does not: where {a,b} is an array.
func (a *API) getArrays(c *call) error {
	t, err := a.lookUp(c)
	if err != nil {
		return err
	}
	return c.ok(object{"arrays": t.Table.Arrays()}, nil)
}

// A lineError places a refused write by its line, as suits a file, and not by its index.
type lineError struct {
	line int
	bad  *table.WriteError
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.bad.Detail()) }
func (e *lineError) Unwrap() error { return e.bad }

func lineFault(line int, bad *table.WriteError) error {
	f := fault.New(fault.InvalidWrite, "%w", &lineError{line, bad})
	f.Facts.Line = line
	f.Facts.Column = bad.Column
	return f
}

// writeJSON respells only a body that is refused as it stands, so that plain JSON is read once.
// The exception is a decimal comma, which changes the meaning of "1.234".
func (a *API) writeJSON(c *call, t *catalog.Stream, sent *body, request intake.Request, options spelling.Options) (intake.Receipt, error) {
	if err := sent.chargeFor(intake.RecordMemory(t.Table, len(sent.data))); err != nil {
		return intake.Receipt{}, err
	}
	if options.Decimal != spelling.Comma {
		receipt, err := a.Service.Intake.Write(c.ctx, t, request)
		if _, refused := errors.AsType[*table.WriteError](err); !refused {
			return receipt, err
		}
	}
	text, err := c.decode(request.Body, spelling.Charset{}, spelling.Growth*len(request.Body))
	defer text.release()
	if err != nil {
		return intake.Receipt{}, err
	}
	var receipt intake.Receipt
	if request.Body, err = spelling.JSON(text.data, &t.Table.Definition, options); err == nil {
		receipt, err = a.Service.Intake.Write(c.ctx, t, request)
	}
	if bad, ok := errors.AsType[*table.WriteError](err); ok {
		err = writeFault(text.data, bad)
	}
	return receipt, err
}

// writeFault adds the write's line, and the reason apart from any position for clients that cut files.
func writeFault(text []byte, bad *table.WriteError) error {
	f := fault.Of(bad)
	f.Facts.Reason = bad.Detail()
	isCSV, line := csvHeader.Match(text), lineOf(text, bad)
	switch {
	case isCSV:
		f.Err = fmt.Errorf(`%w; if this is CSV, send it with "Content-Type: text/csv"`, bad)
	case line > 1:
		f.Err = fmt.Errorf("line %d, %w", line, bad)
	}
	f.Facts.Line = line
	return f
}

func lineOf(writes []byte, bad *table.WriteError) int {
	offset, _ := jsonseq.Find(writes, bad.Index)
	return 1 + jsonseq.LineBreaks(writes[:offset])
}
