package spelling

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/table"
)

// Growth bounds the result of JSON as a multiple of its input, as when "y" becomes "true".
const Growth = 2

// JSON returns writes with their strings respelled. Where the text stops being JSON, the rest is
// left for the table to judge. An error is a *table.WriteError.
//
// Each value is read on its own, so the result is the same however writes are grouped into requests.
func JSON(text []byte, d *table.Definition, options Options) ([]byte, error) {
	r := respeller{Speller: Speller{Options: options, PointUsual: true}, text: text, out: make([]byte, 0, len(text))}
	r.decoder.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	r.columns = make(map[string]*table.ColumnDefinition, len(d.Columns))
	for i := range d.Columns {
		r.columns[d.Columns[i].Name] = &d.Columns[i]
	}
	for index := 0; r.enterWrite(); index++ {
		if fault := r.members(); fault != nil {
			fault.Index = index
			return nil, fault
		}
	}
	return append(r.out, text[r.copied:]...), nil
}

type respeller struct {
	Speller
	columns map[string]*table.ColumnDefinition
	decoder jsontext.Decoder
	broken  bool
	// out stands for text[:copied].
	text, out []byte
	copied    int
}

func (r *respeller) enterWrite() bool {
	for !r.broken {
		token, err := r.decoder.ReadToken()
		switch kind := token.Kind(); {
		case err == nil && kind == '{':
			return true
		case err != nil, kind != '}' && kind != ']' && (kind != '[' || r.decoder.StackDepth() > 1):
			r.broken = true
		}
	}
	return false
}

func (r *respeller) members() *table.WriteError {
	for !r.broken && r.decoder.PeekKind() == '"' {
		column, value := r.columns[table.Unquote(r.value())], r.value()
		if column == nil || value[0] != '"' {
			continue
		}
		plain, err := r.Value(column, table.Unquote(value))
		if err != nil {
			return &table.WriteError{Column: column.Name, Reason: err.Error(), Cause: Cause(err)}
		}
		if end := int(r.decoder.InputOffset()); plain != table.Unquote(value) {
			r.out, r.copied = table.AppendString(append(r.out, r.text[r.copied:end-len(value)]...), plain), end
		}
	}
	return nil
}

// value returns the next JSON value, or null once the text has broken off.
func (r *respeller) value() string {
	raw, err := r.decoder.ReadValue()
	if r.broken = r.broken || err != nil; r.broken {
		return "null"
	}
	return string(raw)
}
