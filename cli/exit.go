package cli

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"mergeq/cli/upload"
	"mergeq/client"
)

// The exit codes, which scripts rely on.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInvalid     = 3
	exitNotFound    = 4
	exitDenied      = 5
	exitConflict    = 6
	exitUnavailable = 7
	exitInDoubt     = 8
	exitInterrupted = 130
)

// An exitError has its exit code, and perhaps advice for a line of its own.
type exitError struct {
	error
	code   int
	advice string
}

func (e *exitError) Unwrap() error { return e.error }

func usageError(message string) error { return &exitError{error: errors.New(message), code: exitUsage} }

// flagNames puts the API's advice in the words of the command line.
var flagNames = strings.NewReplacer(
	"date_order=", "--date-order=", "decimal=", "--decimal=",
	"charset=windows-1252 in Content-Type", "--encoding=windows-1252", `with null=\N`, `with --null='\N'`,
	`this answer's "expect"`, "--expect", `send "force": true`, "give --force",
	"?force=true", "--force", "force=true", "--force", "?purge=true", "--purge", "purge=true", "--purge",
	`send a valid token as "Authorization: Bearer SECRET"`, "the server needs a valid token: set MERGEQ_TOKEN, or give --token-file")

// exit reports a command's error, if it has one, and returns the exit code.
func (c *Console) exit(err error) int {
	if err == nil {
		return 0
	}
	code := exitCode(err)
	if errors.Is(err, context.Canceled) {
		c.remark("mergeq: interrupted")
	} else {
		for line := range strings.SplitSeq(flagNames.Replace(err.Error()), "\n") {
			c.remark("mergeq: %s", line)
		}
	}
	if e, ok := errors.AsType[*exitError](err); ok && e.advice != "" {
		c.remark("%s", e.advice)
	}
	return code
}

func exitCode(err error) int {
	if e, ok := errors.AsType[*exitError](err); ok {
		return e.code
	}
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problemCode(problem)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case is[*upload.BadWrite](err):
		return exitInvalid
	case is[*client.NoAnswer](err):
		return exitUnavailable
	}
	return exitFailure
}

func problemCode(p *client.Problem) int {
	switch {
	case p.Passing():
		return exitUnavailable
	case p.Status == http.StatusNotFound:
		return exitNotFound
	case p.Status == http.StatusUnauthorized, p.Status == http.StatusForbidden:
		return exitDenied
	case p.Status == http.StatusConflict:
		return exitConflict
	case p.Status >= http.StatusBadRequest:
		return exitInvalid
	}
	return exitFailure
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
