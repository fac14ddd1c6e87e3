package spelling

import (
	"regexp"
	"strings"
)

const decimalAdvice = "say which with decimal=point or decimal=comma"

// A notation is a way to write numbers: a decimal mark, and the separators that may group digits beside it.
type notation struct {
	// pattern matches a number without its sign.
	pattern *regexp.Regexp
	// toPlain removes the separators, and makes the decimal mark a point.
	toPlain *strings.Replacer
}

var (
	// pointNotation reads 1,234.5 and 1 234.5 and 1'234.5, and India's 12,34,567.5.
	pointNotation = notation{
		pattern: regexp.MustCompile(`^(\d*|[1-9]\d{0,2}((,\d\d)+,\d{3}|(,\d{3})+|( \d{3})+|('\d{3})+))(\.\d*)?([eE][-+]?\d+)?$`),
		toPlain: strings.NewReplacer(",", "", " ", "", "'", ""),
	}
	// commaNotation reads 1.234,5 and 1 234,5 and 1'234,5.
	commaNotation = notation{
		pattern: regexp.MustCompile(`^(\d*|[1-9]\d{0,2}((\.\d{3})+|( \d{3})+|('\d{3})+))(,\d+)?([eE][-+]?\d+)?$`),
		toPlain: strings.NewReplacer(".", "", " ", "", "'", "", ",", "."),
	}
)

// read returns a number in plain digits, or an empty string if it is not in this notation.
func (n notation) read(sign, digits string) string {
	if !strings.ContainsAny(digits, "0123456789") || !n.pattern.MatchString(digits) {
		return ""
	}
	return sign + n.toPlain.Replace(digits)
}

// plainNumber reads text in both notations, and chooses between the readings.
func (s *Speller) plainNumber(text string, isInteger bool) (string, error) {
	if s.Decimal != Comma && isPlainNumber(text) {
		return text, nil
	}
	sign, digits := cutSign(text)
	withPoint := pointNotation.read(sign, digits)
	withComma := commaNotation.read(sign, digits)
	if withPoint == withComma {
		return withPoint, nil
	}

	if s.Decimal != "" {
		chosen := withPoint
		if s.Decimal == Comma {
			chosen = withComma
		}
		if chosen == "" {
			return "", Refuse("is not a number with a decimal %s, as decimal=%[1]s says", s.Decimal)
		}
		return chosen, nil
	}

	if withComma == "" {
		return withPoint, nil
	}
	if withPoint == "" {
		s.seenComma = text
		return withComma, nil
	}
	// The text is like 1.234 or 1,234. Even where a point is usual, the second is clear only as an integer.
	if s.PointUsual && (isInteger || strings.Contains(digits, ".")) {
		s.assumedPoint = text
		return withPoint, nil
	}
	return "", refuseAmbiguous("is %s with a decimal point, and %s with a decimal comma: "+decimalAdvice, withPoint, withComma)
}

// Contradiction returns an error once the input has shown a decimal comma, if another
// of its numbers was read on the assumption of a decimal point.
func (s *Speller) Contradiction() error {
	if s.assumedPoint == "" || s.seenComma == "" {
		return nil
	}
	return Refuse("%.60q has a decimal comma, so %q can be read in two ways: "+decimalAdvice, s.seenComma, s.assumedPoint)
}

// isPlainNumber reports whether text is digits, perhaps with a fraction that cannot be a group of thousands.
// Most numbers are, and so need no regular expression.
func isPlainNumber(text string) bool {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return whole != "" && isDigits(whole) && isDigits(fraction) && len(fraction) != 3
}

// isDigits reports whether text has nothing but digits. Empty text passes.
func isDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// cutSign splits a number into "-" or "", and the rest. Accountants write -12 as (12) or 12-.
func cutSign(text string) (sign, digits string) {
	switch {
	case strings.HasPrefix(text, "-"):
		return "-", text[1:]
	case strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")"):
		return "-", text[1 : len(text)-1]
	case strings.HasSuffix(text, "-"):
		return "-", text[:len(text)-1]
	default:
		return "", strings.TrimPrefix(text, "+")
	}
}
