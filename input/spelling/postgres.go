package spelling

import (
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/table"
)

// hexBytes turns PostgreSQL's \x0102 into base64, which has no backslash. COPY's text format doubles that.
func hexBytes(text string) (string, error) {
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
	// arrayItem matches a quoted or a bare item, and the comma or brace after it.
	arrayItem   = regexp.MustCompile(`(?s)^\s*(?:"((?:[^"\\]|\\.)*)"|([^\s"\\,{}](?:[^"\\,{}]*[^\s"\\,{}])?))\s*(?:,|\}$)`)
	arrayEscape = regexp.MustCompile(`(?s)\\(.)`)

	errNotArray = Refuse(`is not an array of one dimension, such as {a,"b c"} or ["a","b c"]`)
)

// AppendArray appends PostgreSQL's {a,"b c",NULL} as a JSON array. The table checks the items.
func AppendArray(out []byte, literal string, element table.Type) ([]byte, error) {
	if literal == "{}" {
		return append(out, "[]"...), nil
	}
	if !strings.HasPrefix(literal, "{") || !strings.HasSuffix(literal, "}") {
		return nil, Refuse("%.60q %w", literal, errNotArray)
	}
	separator := byte('[')
	for rest := literal[1:]; rest != ""; {
		match := arrayItem.FindStringSubmatch(rest)
		if match == nil {
			return nil, Refuse("%.60q %w", literal, errNotArray)
		}
		var err error
		out, err = appendItem(append(out, separator), match[1], match[2], element)
		if err != nil {
			return nil, err
		}
		rest, separator = rest[len(match[0]):], ','
	}
	return append(out, ']'), nil
}

func appendItem(out []byte, quoted, bare string, element table.Type) ([]byte, error) {
	if strings.EqualFold(bare, "NULL") {
		return append(out, "null"...), nil
	}
	text := bare + arrayEscape.ReplaceAllString(quoted, "$1")
	switch element {
	case table.JSON:
		if !jsontext.Value(text).IsValid() {
			return nil, Refuse("the item %.60q is not JSON", text)
		}
		return append(out, table.OneLine(text)...), nil
	case table.Bytes:
		text, err := hexBytes(text)
		return table.AppendString(out, text), err
	default:
		return table.AppendString(out, text), nil
	}
}
