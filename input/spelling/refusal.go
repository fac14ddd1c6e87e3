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
	// ambiguous is set if an option would settle the value.
	ambiguous bool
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
	return &refusal{error: err, cause: cause, ambiguous: IsAmbiguous(errors.Unwrap(err))}
}

// refuseAmbiguous is Refuse for a value with two readings, between which an option would choose.
func refuseAmbiguous(format string, args ...any) error {
	err := Refuse(format, args...)
	return &refusal{error: err, cause: Cause(err), ambiguous: true}
}

// IsAmbiguous reports whether a value was refused for want of an option. The fault is then in how the whole input is read.
func IsAmbiguous(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.ambiguous
}

// Cause returns the message of an error from Refuse with its arguments left out, which is safe to log.
// For any other error it returns an empty string.
func Cause(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.cause
	}
	return ""
}
