package spelling

import (
	"regexp"
	"strings"
)

const decimalCure = "say which with decimal=point or decimal=comma"

// A notation is the numbers of one decimal mark, with the separators that may group their digits.
type notation struct {
	pattern *regexp.Regexp
	plain   *strings.Replacer
}

var notations = map[Mark]notation{
	Point: {
		// Groups of two before the last are India's.
		regexp.MustCompile(`^(\d*|[1-9]\d{0,2}((,\d\d)+,\d{3}|(,\d{3})+|( \d{3})+|('\d{3})+))(\.\d*)?([eE][-+]?\d+)?$`),
		strings.NewReplacer(",", "", " ", "", "'", ""),
	},
	Comma: {
		regexp.MustCompile(`^(\d*|[1-9]\d{0,2}((\.\d{3})+|( \d{3})+|('\d{3})+))(,\d+)?([eE][-+]?\d+)?$`),
		strings.NewReplacer(".", "", " ", "", "'", "", ",", "."),
	},
}

// read returns a number in plain digits, or nothing if it is not in this notation.
func (n notation) read(sign, digits string) string {
	if !strings.ContainsAny(digits, "0123456789") || !n.pattern.MatchString(digits) {
		return ""
	}
	return sign + n.plain.Replace(digits)
}

func (s *Speller) number(text string, whole bool) (string, error) {
	if s.Decimal != Comma && isPlain(text) {
		return text, nil
	}
	sign, digits := cutSign(text)
	point, comma := notations[Point].read(sign, digits), notations[Comma].read(sign, digits)
	switch {
	case point == comma:
		return point, nil
	case s.Decimal == Point && point == "", s.Decimal == Comma && comma == "":
		return "", Refuse("is not a number with a decimal %s, as decimal=%[1]s says", s.Decimal)
	case s.Decimal == Comma:
		return comma, nil
	case s.Decimal == Point, comma == "":
		return point, nil
	case point == "":
		s.contrary = text
		return comma, nil
	case s.PointUsual && (whole || strings.Contains(digits, ".")):
		s.assumed = text
		return point, nil
	}
	return "", Refuse("is %s with a decimal point, and %s with a decimal comma: "+decimalCure, point, comma)
}

// Contradiction reports a decimal comma in an input where a decimal point was taken for granted.
func (s *Speller) Contradiction() error {
	if s.assumed == "" || s.contrary == "" {
		return nil
	}
	return Refuse("%.60q has a decimal comma, so %q can be read in two ways: "+decimalCure, s.contrary, s.assumed)
}

// isPlain spares most numbers the patterns: digits, with a fraction that cannot be a group of thousands.
func isPlain(text string) bool {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return whole != "" && isDigits(whole) && isDigits(fraction) && len(fraction) != 3
}

func isDigits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// cutSign also knows the accountant's (12) and 12-.
func cutSign(text string) (sign, digits string) {
	for _, around := range [][2]string{{"-", ""}, {"(", ")"}, {"", "-"}} {
		rest, before := strings.CutPrefix(text, around[0])
		if rest, after := strings.CutSuffix(rest, around[1]); before && after {
			return "-", rest
		}
	}
	return "", strings.TrimPrefix(text, "+")
}
