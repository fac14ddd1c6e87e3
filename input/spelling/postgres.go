package spelling

import (
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/table"
)

// hexToBase64 converts PostgreSQL's \x0102, or the \\x0102 of COPY's text format, to base64.
// Other text is returned unchanged. Base64 has no backslash, so the two cannot be confused.
func hexToBase64(text string) (string, error) {
	if !strings.HasPrefix(text, `\x`) && !strings.HasPrefix(text, `\\x`) {
		return text, nil
	}
	_, digits, _ := strings.Cut(text, "x")
	data, err := hex.DecodeString(digits)
	if err != nil {
		return "", Refuse(`%.60q begins with \x, but does not go on in pairs of hexadecimal digits`, text)
	}
	return base64.StdEncoding.EncodeToString(data), nil
}

var (
	// arrayItem matches an item and the comma or brace after it. It captures a quoted item first, and a bare one second.
	arrayItem   = regexp.MustCompile(`(?s)^\s*(?:"((?:[^"\\]|\\.)*)"|([^\s"\\,{}](?:[^"\\,{}]*[^\s"\\,{}])?))\s*(?:,|\}$)`)
	arrayEscape = regexp.MustCompile(`(?s)\\(.)`)

	errNotArray = Refuse(`is not an array of one dimension, such as {a,"b c"} or ["a","b c"]`)
)

// AppendArray appends a PostgreSQL array literal, such as {a,"b c",NULL}, as a JSON array.
// It leaves it to package table to check that the items are of the element type.
func AppendArray(out []byte, literal string, element table.Type) ([]byte, error) {
	if literal == "{}" {
		return append(out, "[]"...), nil
	}
	if !strings.HasPrefix(literal, "{") || !strings.HasSuffix(literal, "}") {
		return nil, Refuse("%.60q %w", literal, errNotArray)
	}
	out = append(out, '[')
	rest := literal[1:]
	for {
		match := arrayItem.FindStringSubmatch(rest)
		if match == nil {
			return nil, Refuse("%.60q %w", literal, errNotArray)
		}
		var err error
		out, err = appendItem(out, match[1], match[2], element)
		if err != nil {
			return nil, err
		}
		rest = rest[len(match[0]):]
		if rest == "" {
			return append(out, ']'), nil
		}
		out = append(out, ',')
	}
}

// appendItem appends an array's item as JSON. The item is in quoted or in bare, and the other is empty.
func appendItem(out []byte, quoted, bare string, element table.Type) ([]byte, error) {
	if strings.EqualFold(bare, "NULL") {
		return append(out, "null"...), nil
	}
	text := bare
	if quoted != "" {
		text = arrayEscape.ReplaceAllString(quoted, "$1")
	}
	switch element {
	case table.JSON:
		if !jsontext.Value(text).IsValid() {
			return nil, Refuse("the item %.60q is not JSON", text)
		}
		return append(out, table.OneLine(text)...), nil
	case table.Bytes:
		encoded, err := hexToBase64(text)
		if err != nil {
			return nil, err
		}
		return table.AppendString(out, encoded), nil
	default:
		return table.AppendString(out, text), nil
	}
}
