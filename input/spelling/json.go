package spelling

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/table"
)

// Growth bounds the result of JSON as a multiple of its input, as when "y" becomes "true".
const Growth = 2

// JSON returns a copy of some writes, in which each column's string value is in its plain form. From where the
// text stops being valid, it is copied unchanged, for package table to report.
//
// An error is the *table.WriteError of the first value that cannot be converted. The copy is still returned, with such values
// unchanged, since no table may read them. With a decimal comma it is nil, because a table would misread an unchanged 1.5.
//
// Each value is read on its own, so the result is the same however writes are grouped into requests.
func JSON(text []byte, d *table.Definition, options Options) ([]byte, error) {
	return newJSONConverter(d, options, false).convert(text)
}

// JSONKeepingBad is JSON for writes that are queued even if they are invalid. It puts a value that cannot be converted
// in an array, which its column cannot take. The bare value would not do: 1.5 is a number, but not with a decimal comma.
func JSONKeepingBad(text []byte, d *table.Definition, options Options) ([]byte, error) {
	return newJSONConverter(d, options, true).convert(text)
}

// EachJSON returns JSON as a function of the text alone, which is cheap to call for one write after another.
// Its result lasts until the next call.
func EachJSON(d *table.Definition, options Options) func(text []byte) ([]byte, error) {
	return newJSONConverter(d, options, false).convert
}

func newJSONConverter(d *table.Definition, options Options, keepBad bool) *jsonConverter {
	c := &jsonConverter{
		keepBad: keepBad,
		speller: Speller{Options: options, PointUsual: true},
		columns: make(map[string]*table.ColumnDefinition, len(d.Columns)),
	}
	for i := range d.Columns {
		c.columns[d.Columns[i].Name] = &d.Columns[i]
	}
	return c
}

// convert returns the converted form of text, in a buffer that the next call reuses.
func (c *jsonConverter) convert(text []byte) ([]byte, error) {
	c.text = text
	c.out = slices.Grow(c.out[:0], len(text))
	c.copied = 0
	c.stopped = false
	c.decoder.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))

	var first error
	for index := 0; c.nextWrite(); index++ {
		if bad := c.convertMembers(); bad != nil && first == nil {
			bad.Index = index
			first = bad
		}
		if first != nil && c.speller.Decimal == Comma {
			return nil, first
		}
	}
	c.out = append(c.out, text[c.copied:]...)
	return c.out, first
}

// A jsonConverter copies text to out, and replaces some of its strings on the way.
type jsonConverter struct {
	speller Speller
	keepBad bool
	columns map[string]*table.ColumnDefinition
	decoder jsontext.Decoder
	// stopped is set once the decoder has failed, or has reached the end.
	stopped bool

	// out is the converted form of text[:copied].
	text, out []byte
	copied    int
}

// nextWrite moves past the opening brace of the next write. It reports false where the text ends or stops being JSON.
// A value that is no object also ends the conversion, since it refuses the request. With keepBad it is
// queued like the writes after it, so it is passed over.
func (c *jsonConverter) nextWrite() bool {
	for !c.stopped {
		kind := c.decoder.PeekKind()
		var err error
		switch {
		case kind == '{':
			_, err = c.decoder.ReadToken()
			return err == nil
		case kind == '}', kind == ']', kind == '[' && c.decoder.StackDepth() == 0:
			// The previous write ends, or an array of writes begins or ends.
			_, err = c.decoder.ReadToken()
		case c.keepBad:
			err = c.decoder.SkipValue()
		default:
			return false
		}
		c.stopped = err != nil
	}
	return false
}

// convertMembers converts the members of the write that the decoder is in, and returns the first fault.
func (c *jsonConverter) convertMembers() (first *table.WriteError) {
	for c.decoder.PeekKind() == '"' {
		name, value, err := c.readMember()
		if err != nil {
			c.stopped = true
			break
		}
		column := c.columns[name]
		if column == nil || value[0] != '"' {
			continue
		}
		typed := table.Unquote(value)
		plain, err := c.speller.Value(column, typed)
		switch {
		case err != nil && !c.keepBad:
			first = cmp.Or(first, &table.WriteError{Column: column.Name, Reason: err.Error(), Cause: Cause(err)})
		case err != nil:
			c.dropLastValue(len(value))
			c.out = append(c.out, "["+value+"]"...)
		case plain != typed:
			c.dropLastValue(len(value))
			c.out = table.AppendString(c.out, plain)
		}
	}
	return first
}

// readMember returns the next member's name, and its value as JSON.
func (c *jsonConverter) readMember() (name, value string, err error) {
	raw, err := c.decoder.ReadValue()
	if err != nil {
		return "", "", err
	}
	name = table.Unquote(string(raw))
	raw, err = c.decoder.ReadValue()
	if err != nil {
		return "", "", err
	}
	return name, string(raw), nil
}

// dropLastValue copies the text up to the value, size bytes long, that the decoder has just read, and passes over that.
func (c *jsonConverter) dropLastValue(size int) {
	end := int(c.decoder.InputOffset())
	c.out = append(c.out, c.text[c.copied:end-size]...)
	c.copied = end
}
