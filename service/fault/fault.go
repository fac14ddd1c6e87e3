// Package fault gives the errors that callers can act on a stable code.
package fault

import (
	"errors"
	"fmt"
	"maps"

	"mergeq/queue"
	"mergeq/table"
)

// A Code is part of the API, and never changes its meaning.
type Code string

// The codes.
const (
	Malformed         Code = "malformed"
	Unauthorized      Code = "unauthorized"
	Forbidden         Code = "forbidden"
	NotFound          Code = "not_found"
	MethodNotAllowed  Code = "method_not_allowed"
	TooSlow           Code = "too_slow"
	Gap               Code = "gap"
	Backlog           Code = "backlog"
	NeedsForce        Code = "needs_force"
	SchemaChanged     Code = "schema_changed"
	UnsafeTopic       Code = "unsafe_topic"
	TooLarge          Code = "too_large"
	UnknownEncoding   Code = "unknown_encoding"
	InvalidWrite      Code = "invalid_write"
	InvalidDefinition Code = "invalid_definition"
	InvalidParameter  Code = "invalid_parameter"
	TooDeep           Code = "too_deep"
	Busy              Code = "busy"
	DiskFull          Code = "disk_full"
	// Unavailable is every other error: a back end failed, and the same request may work later.
	Unavailable Code = "unavailable"
)

// An Error is an error with its code.
type Error struct {
	Code Code
	Err  error
	// Facts are shown to the caller beside the message.
	Facts map[string]any
}

// New returns an Error with a message as fmt.Errorf makes it.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// With adds a fact, and returns e.
func (e *Error) With(name string, value any) *Error {
	if e.Facts == nil {
		e.Facts = map[string]any{}
	}
	e.Facts[name] = value
	return e
}

// Of returns a new Error that classifies err.
func Of(err error) *Error {
	e := &Error{Code: Unavailable, Err: err}
	if coded, ok := errors.AsType[*Error](err); ok {
		e.Code, e.Facts = coded.Code, maps.Clone(coded.Facts)
		return e
	}
	if bad, ok := errors.AsType[*table.WriteError](err); ok {
		return ofWrite(e, bad)
	}
	switch _, unfit := errors.AsType[*table.DefinitionError](err); {
	case unfit:
		e.Code = InvalidDefinition
	case errors.Is(err, table.ErrSchemaChanged):
		e.Code = SchemaChanged
	case errors.Is(err, queue.ErrUnsafe):
		e.Code = UnsafeTopic
	case errors.Is(err, queue.ErrOutOfRange):
		e.Code = Gap
	case errors.Is(err, queue.ErrBusy):
		e.Code = Busy
	case errors.Is(err, queue.ErrTooLarge):
		e.Code = TooLarge
	case errors.Is(err, queue.ErrFull):
		e.Code = DiskFull
	}
	return e
}

func ofWrite(e *Error, bad *table.WriteError) *Error {
	if e.Code = InvalidWrite; bad.Malformed {
		e.Code = Malformed
	}
	if bad.Column != "" {
		e = e.With("column", fmt.Sprintf("%.80s", bad.Column))
	}
	return e.With("index", bad.Index)
}

// Is reports whether err has the code.
func Is(err error, code Code) bool { return err != nil && Of(err).Code == code }
