package table

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"mergeq/internal/plural"

	"github.com/google/uuid"
)

var errNUL = errors.New("holds a NUL character, which databases cannot store as text: use a bytes column")

// Parse reads a value from its text, and brings it to the field's precision.
func (f *Field) Parse(text string) (Value, error) {
	value, err := f.parse(text)
	if err != nil {
		return Value{}, aboutValue(text, err)
	}
	return value, nil
}

// aboutValue completes an error of the form "is not …" with the value that it is about.
func aboutValue(text string, err error) error {
	if len(text) > 60 {
		return fmt.Errorf("%.60q… %w", text, err)
	}
	return fmt.Errorf("%q %w", text, err)
}

// parse is Parse with errors that leave out the value, as do those of the functions that it calls.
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
		return f.parseBytes(text)
	case JSON:
		return f.parseJSON(text)
	default:
		return f.parseText(text)
	}
}

// decode reads a written value from well-formed JSON, and checks that the column's rule can merge it.
func (c *Column) decode(raw string) (Value, error) {
	if raw == "null" {
		return NullValue, nil
	}
	if c.Rule.Read != nil {
		return c.Rule.Read(c, raw)
	}
	if c.epochUnit != 0 {
		text := Unquote(raw)
		value, err := c.parseEpoch(text, c.epochUnit)
		if err != nil {
			return Value{}, aboutValue(text, err)
		}
		return value, nil
	}
	value, err := c.decodeValue(raw)
	if err != nil {
		if c.Unsigned && c.Rule.Adds {
			return c.decodeDecrement(raw, err)
		}
		return Value{}, err
	}
	if c.Type == JSON && c.Rule.CheckJSON != nil {
		if err := c.Rule.CheckJSON(value.S); err != nil {
			// The value is returned so that it counts toward the size of its write.
			return value, aboutValue(raw, fmt.Errorf("%w, which %q needs", err, c.Rule.Name))
		}
	}
	return value, nil
}

// decodeLeniently also takes a number for text, and a time for an epoch. Anything else that does not fit is absent.
func (c *Column) decodeLeniently(raw string) Value {
	value, err := c.decode(raw)
	if err != nil {
		value, err = c.Parse(Unquote(raw))
	}
	if err != nil {
		return Value{}
	}
	return value
}

// decodeDecrement reads a negative number, which can be added to an unsigned field though it cannot
// be stored there. For anything else it returns notStorable.
func (f *Field) decodeDecrement(raw string, notStorable error) (Value, error) {
	if !strings.HasPrefix(Unquote(raw), "-") {
		return Value{}, notStorable
	}
	signed := f.signed()
	return signed.decodeValue(raw)
}

// signed returns a field for the differences between an unsigned field's numbers. An int gets the range of an int64.
func (f *Field) signed() Field {
	signed := *f
	signed.Unsigned = false
	if f.Type == Int {
		signed.Bits = 0
	}
	return signed
}

// decodeValue reads a value of the field's type from well-formed JSON other than null.
func (f *Field) decodeValue(raw string) (Value, error) {
	if f.Type == JSON {
		return f.Parse(raw)
	}
	if f.NumericAffinity {
		if err := f.checkAffinity(raw); err != nil {
			return Value{}, err
		}
	}
	if raw[0] == '"' {
		return f.decodeString(raw)
	}
	needsQuotes := f.Type == Text || f.Type == Bytes || f.Type == UUID
	if needsQuotes && !f.Opaque {
		return Value{}, fmt.Errorf("%.60s is not a string: put it in quotes", raw)
	}
	return f.Parse(raw)
}

// decodeString reads a value from a well-formed JSON string.
func (f *Field) decodeString(raw string) (Value, error) {
	text := Unquote(raw)
	// Such a string is UTF-8, and only an escape can put a NUL in it. Each escape is longer than what it stands for.
	hasEscapes := len(text) != len(raw)-len(`""`)
	if f.Type == Text && !hasEscapes && f.takesAnyText() {
		return S(text), nil
	}
	return f.Parse(text)
}

// takesAnyText reports whether a text field stores, as it is, all UTF-8 that has no NUL.
func (f *Field) takesAnyText() bool {
	return f.Network == "" && !f.Padded && f.Length == 0 && f.Labels == nil && f.MaxBytes == 0 && f.MaxRune == 0
}

// checkAffinity refuses a JSON value that a field with NumericAffinity would not give back as it was stored.
func (f *Field) checkAffinity(raw string) error {
	if f.Type == Text && raw[0] == '"' && f.changesText(Unquote(raw)) {
		return fmt.Errorf("%.60s would be changed into a number by a column of type %s: make the column TEXT, or send a number",
			raw, f.SQL)
	}
	if f.Spelling.Unhyphenated && numericText.MatchString(strings.ReplaceAll(Unquote(raw), "-", "")) {
		return fmt.Errorf("%.60s would be changed into a number without its hyphens: make the column TEXT", raw)
	}
	return nil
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
		return Value{}, fmt.Errorf("is longer than the column's %s", plural.Count(f.Length, "character"))
	case f.Labels != nil && !slices.Contains(f.Labels, text):
		return Value{}, fmt.Errorf("is not one of %q", f.Labels)
	}
	return f.fitText(text)
}

// fitText returns UTF-8 as a value, or an error if the field lacks the room for it, or one of its characters.
func (f *Field) fitText(text string) (Value, error) {
	if err := f.checkSize(len(text)); err != nil {
		return Value{}, err
	}
	if f.MaxRune == 0 {
		return S(text), nil
	}
	for _, r := range text {
		if r > f.MaxRune && !strings.ContainsRune(f.ExtraRunes, r) {
			return Value{}, fmt.Errorf("has the character %q (%[1]U), which the column's character set lacks", r)
		}
	}
	return S(text), nil
}

func (f *Field) checkSize(bytes int) error {
	switch {
	case f.FixedSize && bytes != f.MaxBytes:
		return fmt.Errorf("has %s, and the column takes exactly %d", plural.Count(bytes, "byte"), f.MaxBytes)
	case f.MaxBytes != 0 && bytes > f.MaxBytes:
		return fmt.Errorf("is longer than the column's %s", plural.Count(f.MaxBytes, "byte"))
	}
	return nil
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
	// The library takes text of this length to be a UUID in braces, without looking at the braces.
	const bracedLength = 38
	wrongBraces := len(text) == bracedLength && (text[0] != '{' || text[bracedLength-1] != '}')
	if err != nil || wrongBraces {
		return Value{}, errors.New("is not a UUID")
	}
	return S(string(id[:])), nil
}

// parseBytes reads base64 in the standard or the URL alphabet, with or without padding.
func (f *Field) parseBytes(text string) (Value, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	data, err := encoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	if err != nil {
		return Value{}, errors.New("is not base64")
	}
	if err := f.checkSize(len(data)); err != nil {
		return Value{}, err
	}
	return S(view(data)), nil
}
