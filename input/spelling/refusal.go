package spelling

import (
	"errors"
	"fmt"
	"regexp"
)

// A refusal is an error about the input. Its message quotes the user's data, which must stay out of the log.
type refusal struct {
	error
	// cause is the message without that data.
	cause string
}

var formatVerb = regexp.MustCompile(`%[][.0-9]*[a-z]`)

// Refuse is fmt.Errorf for a fault in the input. The input's values belong in args and never in
// format, because Cause returns the format with "…" in place of each argument.
func Refuse(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	wrappedCause := Cause(errors.Unwrap(err))
	cause := formatVerb.ReplaceAllStringFunc(format, func(verb string) string {
		if verb == "%w" && wrappedCause != "" {
			return wrappedCause
		}
		return "…"
	})
	return &refusal{error: err, cause: cause}
}

// Cause returns the message of an error from Refuse with its arguments left out, which is safe to log.
// For any other error it returns an empty string.
func Cause(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.cause
	}
	return ""
}
