package spelling

import (
	"errors"
	"fmt"
	"strings"

	"mergeq/table"
)

// A refusal is an error about the input. Its message quotes the user's data, which must stay out of the log.
type refusal struct {
	error
	// cause is the message without that data.
	cause string
	// ambiguous is set if an option would settle the value.
	ambiguous bool
}

// Refuse is fmt.Errorf for a fault in the input. The input's values belong in args and never in
// format, because Cause returns the format with "…" in place of each argument.
func Refuse(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	wrapped := errors.Unwrap(err)
	if wrappedCause := Cause(wrapped); wrappedCause != "" {
		format = strings.Replace(format, "%w", wrappedCause, 1)
	}
	return &refusal{error: err, cause: table.Redact(format), ambiguous: IsAmbiguous(wrapped)}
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
