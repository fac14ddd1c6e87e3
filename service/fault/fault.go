// Package fault gives the errors that callers can act on a stable code.
//
// A service makes such an error with [New]. The packages below the services know nothing of codes,
// so [Of] classifies their errors, however deeply they are wrapped. Any error that it does not know
// is Unavailable. The API turns the code into a status, and shows the message and the facts.
package fault

import (
	"errors"
	"fmt"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/table"
)

// A Code is part of the API, and never changes its meaning.
// httpapi/openapi.yaml defines them all.
type Code = client.ErrorCode

// Short names for the codes.
const (
	Malformed         = client.ErrorCodeMalformed
	Unauthorized      = client.ErrorCodeUnauthorized
	Forbidden         = client.ErrorCodeForbidden
	NotFound          = client.ErrorCodeNotFound
	MethodNotAllowed  = client.ErrorCodeMethodNotAllowed
	TooSlow           = client.ErrorCodeTooSlow
	Gap               = client.ErrorCodeGap
	Backlog           = client.ErrorCodeBacklog
	NeedsForce        = client.ErrorCodeNeedsForce
	SchemaChanged     = client.ErrorCodeSchemaChanged
	UnsafeTopic       = client.ErrorCodeUnsafeTopic
	FedByStream       = client.ErrorCodeFedByStream
	NoTable           = client.ErrorCodeNoTable
	ForeignTopic      = client.ErrorCodeForeignTopic
	TooLarge          = client.ErrorCodeTooLarge
	UnknownEncoding   = client.ErrorCodeUnknownEncoding
	InvalidWrite      = client.ErrorCodeInvalidWrite
	InvalidDefinition = client.ErrorCodeInvalidDefinition
	InvalidParameter  = client.ErrorCodeInvalidParameter
	TooDeep           = client.ErrorCodeTooDeep
	Busy              = client.ErrorCodeBusy
	RateLimited       = client.ErrorCodeRateLimited
	DiskFull          = client.ErrorCodeDiskFull
	// Unavailable is every other error: a back end failed, and the same request may work later.
	Unavailable = client.ErrorCodeUnavailable
)

// An Error is an error with its code.
type Error struct {
	Code Code
	Err  error
	// Facts holds the optional fields of the problem document, which the caller gets beside the message.
	// To set one on an error that is shared, copy that with Of first.
	Facts client.Problem
}

// New returns an Error with a message as fmt.Errorf makes it.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Of returns a new Error that wraps err and classifies it. The outermost Error in err gives it its code and facts.
func Of(err error) *Error {
	if coded, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: coded.Code, Err: err, Facts: coded.Facts}
	}
	if invalid, ok := errors.AsType[*table.WriteError](err); ok {
		return ofWriteError(err, invalid)
	}
	return &Error{Code: codeOf(err), Err: err}
}

// ofWriteError classifies err, which wraps invalid. Its facts say which write and column are at fault.
func ofWriteError(err error, invalid *table.WriteError) *Error {
	e := &Error{Code: InvalidWrite, Err: err}
	if invalid.Malformed {
		e.Code = Malformed
	}
	e.Facts.Column = fmt.Sprintf("%.80s", invalid.Column) // The name is the client's, and may be of any length.
	e.Facts.Index = new(invalid.Index)
	return e
}

// codeOf returns the code for an error that carries no facts.
func codeOf(err error) Code {
	if _, ok := errors.AsType[*table.DefinitionError](err); ok {
		return InvalidDefinition
	}
	switch {
	case errors.Is(err, table.ErrSchemaChanged):
		return SchemaChanged
	case errors.Is(err, queue.ErrUnsafe):
		return UnsafeTopic
	case errors.Is(err, queue.ErrForeign):
		return ForeignTopic
	case errors.Is(err, queue.ErrOutOfRange):
		return Gap
	case errors.Is(err, queue.ErrBusy):
		return Busy
	case errors.Is(err, queue.ErrTooLarge):
		return TooLarge
	case errors.Is(err, queue.ErrFull):
		return DiskFull
	default:
		return Unavailable
	}
}

// Is reports whether err has the code. A nil error has none.
func Is(err error, code Code) bool { return err != nil && Of(err).Code == code }
