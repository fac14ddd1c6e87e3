package table

import "regexp"

var formatVerb = regexp.MustCompile(`%[][.0-9]*[a-z]`)

// Redact returns an error's format with "…" in place of each argument. The arguments
// may be a user's data, which must stay out of the log.
func Redact(format string) string { return formatVerb.ReplaceAllString(format, "…") }
