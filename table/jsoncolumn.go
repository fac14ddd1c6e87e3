package table

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"mergeq/internal/plural"
)

// parseJSON reads the value of a JSON column or of a database array, and checks it against the field's limits.
func (f *Field) parseJSON(text string) (Value, error) {
	if f.Element != nil {
		return f.Element.parseArray(text)
	}
	compact, err := CompactJSON(text)
	if err != nil {
		return Value{}, err
	}
	// A column with numeric affinity keeps a lone number as a float.
	if IsJSONNumber(compact) && !f.FloatNumbers {
		if err := f.checkSignificant(compact); err != nil {
			return Value{}, err
		}
	}
	if f.Nesting != 0 || f.FloatNumbers {
		if err := f.checkTokens(compact); err != nil {
			return Value{}, err
		}
	}
	if f.Length != 0 && utf8.RuneCountInString(compact) > f.Length {
		return Value{}, fmt.Errorf("is longer than the column's %s", plural.Count(f.Length, "character"))
	}
	return f.fitText(compact)
}

// checkTokens holds compact JSON to the field's Nesting and FloatNumbers.
func (f *Field) checkTokens(compact string) error {
	depth := 0
	for i := 0; i < len(compact); {
		token := compact[i:skipToken(compact, i)]
		i += len(token)
		switch {
		case token[0] == '{' || token[0] == '[':
			depth++
		case isCloser(token[0]):
			depth--
		case f.FloatNumbers && IsJSONNumber(token) && !f.survivesAsFloat(token):
			return fmt.Errorf("has the number %.40s, which a %s column could round: send it as a string, or with at most 15 digits", token, f.SQL)
		}
		if f.Nesting != 0 && depth > f.Nesting {
			return fmt.Errorf("is nested more than the column's %d deep", f.Nesting)
		}
	}
	return nil
}

// survivesAsFloat reports whether a number without an exponent keeps its value in a field with FloatNumbers.
func (f *Field) survivesAsFloat(number string) bool {
	const alwaysExact = 15
	if len(number) <= alwaysExact {
		return true
	}
	if _, err := strconv.ParseInt(number, 10, 64); err == nil {
		return true
	}
	if _, err := strconv.ParseUint(number, 10, 64); err == nil {
		return true
	}
	if f.Significant != 0 {
		// A quick parser divides the digits by a power of ten, which is right only if a float holds both exactly.
		const maxExactPower = 22
		whole, fraction, _ := strings.Cut(number, ".")
		return len(strings.TrimLeft(whole+fraction, "-0")) <= f.Significant && len(fraction) <= maxExactPower
	}
	x, err := strconv.ParseFloat(number, 64)
	return err == nil && strconv.FormatFloat(x, 'f', -1, 64) == TrimFraction(number)
}

// parseArray reads a JSON array whose items are of the field's type, and writes each as appendJSON does.
func (f *Field) parseArray(text string) (Value, error) {
	if !strings.HasPrefix(text, "[") {
		return Value{}, errors.New("is not an array")
	}
	if err := checkJSON(text); err != nil {
		return Value{}, err
	}
	var items []byte // Each has a comma before it.
	for item := range Items(text) {
		value, err := f.decodeItem(item)
		if err != nil {
			return Value{}, fmt.Errorf("has an item that does not fit: %w", err)
		}
		items = append(items, ',')
		items = f.appendJSON(items, value)
		if len(items) > MaxDocumentBytes {
			return Value{}, ErrDocumentSize
		}
	}
	return S("[" + strings.TrimPrefix(view(items), ",") + "]"), nil
}

func (f *Field) decodeItem(raw string) (Value, error) {
	if raw == "null" {
		return NullValue, nil
	}
	return f.decodeValue(raw)
}
