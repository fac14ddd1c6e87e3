package spelling

import (
	"errors"
	"fmt"
	"regexp"
)

// A refusal is an error about the input that can also be told without the input's values.
type refusal struct {
	error
	cause string
}

var formatVerb = regexp.MustCompile(`%[][.0-9]*[a-z]`)

// Refuse is fmt.Errorf for a fault in the input. Values belong in the arguments, never in the format.
func Refuse(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	cause := formatVerb.ReplaceAllStringFunc(format, func(verb string) string {
		if inner := Cause(errors.Unwrap(err)); verb == "%w" && inner != "" {
			return inner
		}
		return "…"
	})
	return &refusal{err, cause}
}

// Cause returns the message of an error from Refuse with its arguments left out, for a log.
// For any other error it returns nothing.
func Cause(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.cause
	}
	return ""
}
