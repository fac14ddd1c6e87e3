package cli

import (
	"context"
	"errors"
	"net"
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

// An exitError is an error that sets its own exit code.
type exitError struct {
	error
	code int
	// advice, if any, is printed on a line of its own after the error.
	advice string
}

func (e *exitError) Unwrap() error { return e.error }

func usageError(message string) error { return &exitError{error: errors.New(message), code: exitUsage} }

func invalidInput(err error) error { return &exitError{error: err, code: exitInvalid} }

// apiToFlags rewords the server's advice, which names parameters and headers, to name this program's flags.
var apiToFlags = strings.NewReplacer(
	"date_order=", "--date-order=",
	"decimal=", "--decimal=",
	"charset=windows-1252 in Content-Type", "--encoding=windows-1252",
	`with null=\N`, `with --null='\N'`,
	`this answer's "expect"`, "--expect",
	`send "force": true`, "give --force",
	"?force=true", "--force",
	"force=true", "--force",
	"?purge=true", "--purge",
	"purge=true", "--purge",
	`send a valid token as "Authorization: Bearer SECRET"`, "the server needs a valid token: set MERGEQ_TOKEN, or give --token-file",
)

// describe returns an error's message, with the advice that suits a user of this program.
func describe(err error) string {
	message := apiToFlags.Replace(err.Error())
	_, unanswered := errors.AsType[*client.NoAnswer](err)
	if op, ok := errors.AsType[*net.OpError](err); unanswered && ok && op.Op == "dial" {
		message += `: start it with "mergeq serve", or give --server`
	}
	return message
}

// exit reports a command's error, if it has one, and returns the exit code.
func (c *Console) exit(err error) int {
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		c.printNote("mergeq: interrupted")
	} else {
		for line := range strings.SplitSeq(describe(err), "\n") {
			c.printNote("mergeq: %s", line)
		}
	}
	if e, ok := errors.AsType[*exitError](err); ok && e.advice != "" {
		c.printNote("%s", e.advice)
	}
	return exitCode(err)
}

func exitCode(err error) int {
	if e, ok := errors.AsType[*exitError](err); ok {
		return e.code
	}
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return problemExitCode(problem)
	}
	if errors.Is(err, context.Canceled) {
		return exitInterrupted
	}
	if _, ok := errors.AsType[*upload.BadWrite](err); ok {
		return exitInvalid
	}
	if _, ok := errors.AsType[*client.NoAnswer](err); ok {
		return exitUnavailable
	}
	return exitFailure
}

func problemExitCode(p *client.Problem) int {
	switch {
	case p.Retryable():
		return exitUnavailable
	case p.Status == http.StatusNotFound:
		return exitNotFound
	case p.Status == http.StatusUnauthorized, p.Status == http.StatusForbidden:
		return exitDenied
	case p.Status == http.StatusConflict:
		return exitConflict
	case p.Status >= http.StatusBadRequest:
		return exitInvalid
	default:
		return exitFailure
	}
}
