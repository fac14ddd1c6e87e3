package upload

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"

	"mergeq/input/fields"
	"mergeq/input/jsonseq"
)

// An Input is a file or a pipe.
type Input struct {
	Name string
	Open func() (io.ReadCloser, error)
}

// A Format is JSON, CSV, or empty to tell by the input's name or its first character.
type Format string

// The formats.
const (
	JSON Format = "json"
	CSV  Format = "csv"
)

// formatByName returns the format that a file's extension implies, or an empty one.
func formatByName(name string) Format {
	name = strings.TrimSuffix(strings.ToLower(name), ".gz")
	switch filepath.Ext(name) {
	case ".csv", ".tsv", ".psv":
		return CSV
	case ".json", ".ndjson", ".jsonl":
		return JSON
	default:
		return ""
	}
}

func formatByFirstCharacter(first byte) Format {
	if first == '{' || first == '[' {
		return JSON
	}
	return CSV
}

// A decoder reads an input as JSON writes in UTF-8, whatever its compression, charset and format.
// It finds those out in the first Read, since a pipe may block before it gives anything.
type decoder struct {
	raw     io.Reader
	name    string
	fields  fields.Set
	options Options

	// writes is nil until the first Read.
	writes io.Reader
	// fromCSV is set before Read gives any write. The values are then in plain form, and must not be converted again.
	fromCSV bool
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.writes == nil {
		writes, err := d.open()
		if err != nil {
			return 0, err
		}
		d.writes = writes
	}
	return d.writes.Read(p)
}

func (d *decoder) open() (io.Reader, error) {
	plain, err := decompress(bufio.NewReaderSize(d.raw, readSize))
	if err != nil {
		return nil, err
	}
	text := bufio.NewReader(d.options.Charset.Text(plain))
	first, err := firstCharacter(text)
	if err != nil {
		return nil, err
	}
	format := cmp.Or(d.options.Format, formatByName(d.name), formatByFirstCharacter(first))
	if format == JSON {
		return text, nil
	}
	d.fromCSV = true
	return d.fields.ReadCSV(text, d.options.Options)
}

// badWrite returns the error for the first write of a batch from this input.
func (d *decoder) badWrite(b batch, reason string) error {
	return &BadWrite{Input: d.name, Line: b.firstWriteLine(), Reason: reason}
}

const gzipMagic = "\x1f\x8b"

// decompress unpacks gzip, and returns any other input as it is.
func decompress(raw *bufio.Reader) (io.Reader, error) {
	head, err := raw.Peek(len(gzipMagic))
	if len(head) == 0 {
		return nil, err
	}
	if string(head) == gzipMagic {
		return gzip.NewReader(raw)
	}
	return raw, nil
}

// firstCharacter returns the first byte that is not white space, and consumes nothing.
// If the whole buffer is white space, it returns a brace, so that the text is taken for JSON.
func firstCharacter(text *bufio.Reader) (byte, error) {
	for n := 1; n <= text.Size(); n++ {
		head, err := text.Peek(n)
		if err != nil {
			return 0, err
		}
		if !bytes.ContainsAny(head[n-1:], jsonseq.Space) {
			return head[n-1], nil
		}
	}
	return '{', nil
}
