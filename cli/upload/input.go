package upload

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"

	"mergeq/input/jsonseq"
	"mergeq/input/sheet"
	"mergeq/table"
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

var extensions = map[string]Format{".csv": CSV, ".tsv": CSV, ".psv": CSV, ".json": JSON, ".ndjson": JSON, ".jsonl": JSON}

// A decoded is an input as JSON writes. It looks at nothing before the first Read, which may block.
type decoded struct {
	raw        io.Reader
	name       string
	definition *table.Definition
	options    Options

	writes io.Reader
	// respelled is set, before any write is read, if the options have been applied already.
	respelled bool
}

func (d *decoded) Read(p []byte) (n int, err error) {
	if d.writes == nil {
		if d.writes, err = d.open(); err != nil {
			return 0, err
		}
	}
	return d.writes.Read(p)
}

func (d *decoded) open() (io.Reader, error) {
	unpacked, err := unpack(bufio.NewReaderSize(d.raw, readSize))
	if err != nil {
		return nil, err
	}
	text := bufio.NewReader(d.options.Charset.Text(unpacked))
	first, err := firstCharacter(text)
	if err != nil {
		return nil, err
	}
	likely := CSV
	if first == '{' || first == '[' {
		likely = JSON
	}
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(d.name), ".gz"))
	if cmp.Or(d.options.Format, extensions[extension], likely) == JSON {
		return text, nil
	}
	d.respelled = true
	return sheet.NewReader(text, d.definition, d.options.Options), nil
}

func unpack(raw *bufio.Reader) (io.Reader, error) {
	magic, err := raw.Peek(2)
	switch {
	case string(magic) == "\x1f\x8b":
		return gzip.NewReader(raw)
	case len(magic) == 0:
		return nil, err
	}
	return raw, nil
}

// firstCharacter looks past white space, and consumes nothing. After a bufferful it takes the text for JSON.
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
