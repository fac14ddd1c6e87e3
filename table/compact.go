package table

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// CompactJSON checks a JSON value against the limits, and writes it in the one form that
// survives a database: no spaces, no exponents and the fewest escapes. Order is kept.
// The result may be the text itself.
func CompactJSON(text string) (string, error) {
	if err := checkJSON(text); err != nil {
		return "", err
	}
	return compactWellFormed(text)
}

// checkJSON returns an error unless the text is one JSON value, in which no object repeats a name.
func checkJSON(text string) error {
	s := newScanner(text)
	defer s.release()
	if _, err := s.value(); err != nil {
		return fmt.Errorf("is not valid JSON: %s", syntaxReason(err))
	}
	if strings.Trim(text[s.InputOffset():], " \t\r\n") != "" {
		return errors.New("is more than one JSON value")
	}
	return nil
}

var errNesting = fmt.Errorf("is nested more than %d deep", MaxNesting)

// compactWellFormed is CompactJSON for text that checkJSON accepts. It copies
// nothing until it finds something to change, and most senders leave it nothing.
func compactWellFormed(text string) (string, error) {
	// The result so far is out, followed by text[kept:i].
	var out []byte
	kept, depth := 0, 0
	for i := 0; i < len(text); {
		token := text[i:skipToken(text, i)]
		switch token[0] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth > MaxNesting {
			return "", errNesting
		}
		compact, err := compactToken(token)
		if err != nil {
			return "", err
		}
		if compact != token {
			out = append(out, text[kept:i]...)
			out = append(out, compact...)
			kept = i + len(token)
		}
		i += len(token)
		if len(out)+i-kept > MaxDocumentBytes {
			return "", ErrDocumentSize
		}
	}
	if kept == 0 {
		return text, nil
	}
	return view(append(out, text[kept:]...)), nil
}

// compactToken returns what skipToken passed over in its compact form.
func compactToken(token string) (string, error) {
	switch {
	case token[0] <= ' ':
		return "", nil
	case token[0] == '"':
		return compactString(token)
	case IsJSONNumber(token):
		return compactNumber(token)
	default:
		return token, nil
	}
}

func compactString(raw string) (string, error) {
	if strings.IndexByte(raw, '\\') < 0 {
		return raw, nil
	}
	text := Unquote(raw)
	if strings.IndexByte(text, 0) >= 0 {
		return "", errNUL
	}
	return view(AppendString(nil, text)), nil
}

func compactNumber(raw string) (string, error) {
	// A minus sign takes the long way because the number may be -0.
	if len(raw) <= MaxDigits && !strings.ContainsAny(raw, "eE-") {
		return raw, nil
	}
	var d apd.Decimal
	if parseNumber(&d, raw) != nil {
		return "", errTooLong
	}
	return formatPlain(&d), nil
}
