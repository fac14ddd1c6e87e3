package table

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

var errNUL = errors.New("holds a NUL character, which databases cannot store as text: use a bytes column")

// Parse reads a value from its text, and brings it to the field's precision.
func (f *Field) Parse(text string) (Value, error) {
	value, err := f.parse(text)
	return value, blame(text, err)
}

// blame completes an error of the form "is not …" with the value that it is about.
func blame(text string, err error) error {
	if err == nil {
		return nil
	}
	if len(text) > 60 {
		return fmt.Errorf("%.60q… %w", text, err)
	}
	return fmt.Errorf("%q %w", text, err)
}

func (f *Field) parse(text string) (Value, error) {
	switch f.Type {
	case Int:
		return f.parseInt(text)
	case Float:
		return f.parseFloat(text)
	case Decimal:
		return f.parseDecimal(text)
	case Bool:
		return parseBool(text)
	case Timestamp:
		return f.parseTimestamp(text)
	case Date:
		return f.parseDate(text)
	case UUID:
		return parseUUID(text)
	case Bytes:
		return parseBytes(text)
	case JSON:
		return f.parseJSON(text)
	default:
		return f.parseText(text)
	}
}

// decode reads a value from well-formed JSON.
func (c *Column) decode(raw string) (Value, error) {
	if raw[0] == 'n' {
		return NullValue, nil
	}
	if c.epochUnit != 0 {
		text := Unquote(raw)
		value, err := c.parseEpoch(text, c.epochUnit)
		return value, blame(text, err)
	}
	value, err := c.decodeValue(raw)
	if err != nil || c.Type != JSON || c.Rule.CheckJSON == nil {
		return value, err
	}
	if err := c.Rule.CheckJSON(value.S); err != nil {
		return value, blame(raw, fmt.Errorf("%w, which %q needs", err, c.Rule.Name))
	}
	return value, nil
}

func (f *Field) decodeValue(raw string) (Value, error) {
	switch {
	case f.Type == JSON:
		return f.Parse(raw)
	case f.NumericAffinity && f.Type == Text && raw[0] == '"' && f.changesText(Unquote(raw)):
		return Value{}, fmt.Errorf("%.60s would be changed into a number by a column of type %s: make the column TEXT, or send a number", raw, f.SQL)
	case f.NumericAffinity && f.Spelling.Unhyphenated && numericText.MatchString(strings.ReplaceAll(Unquote(raw), "-", "")):
		return Value{}, fmt.Errorf("%.60s would be changed into a number without its hyphens: make the column TEXT", raw)
	case raw[0] == '"':
		return f.Parse(Unquote(raw))
	case !f.Opaque && (f.Type == Text || f.Type == Bytes || f.Type == UUID):
		return Value{}, fmt.Errorf("%.60s is not a string: put it in quotes", raw)
	default:
		return f.Parse(raw)
	}
}

// Unquote returns the text of a well-formed JSON string, and any other JSON value as it is.
func Unquote(raw string) string {
	switch {
	case raw[0] != '"':
		return raw
	case strings.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // The decoder has validated it.
	return view(text)
}

func (f *Field) parseText(text string) (Value, error) {
	if f.Network != "" {
		return f.Network.parse(text)
	}
	if f.Padded {
		text = strings.TrimRight(text, " ")
	}
	switch {
	case strings.IndexByte(text, 0) >= 0:
		return Value{}, errNUL
	case !utf8.ValidString(text):
		return Value{}, errors.New("is not UTF-8")
	case f.Length != 0 && len(text) > f.Length && utf8.RuneCountInString(text) > f.Length:
		return Value{}, fmt.Errorf("is longer than the column's %d characters", f.Length)
	case f.Labels != nil && !slices.Contains(f.Labels, text):
		return Value{}, fmt.Errorf("is not one of %q", f.Labels)
	}
	return S(text), nil
}

func parseBool(text string) (Value, error) {
	b, err := strconv.ParseBool(text)
	switch {
	case err != nil:
		return Value{}, errors.New("is not true or false")
	case b:
		return N(1), nil
	default:
		return N(0), nil
	}
}

func parseUUID(text string) (Value, error) {
	id, err := uuid.Parse(text)
	// The library skips whatever stands around a UUID in place of braces.
	if err != nil || len(text) == 38 && (text[0] != '{' || text[37] != '}') {
		return Value{}, errors.New("is not a UUID")
	}
	return S(string(id[:])), nil
}

func parseBytes(text string) (Value, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	data, err := encoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	if err != nil {
		return Value{}, errors.New("is not base64")
	}
	return S(view(data)), nil
}
