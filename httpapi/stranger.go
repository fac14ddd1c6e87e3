package httpapi

import (
	"errors"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/service/fault"
)

// A stranger is a caller who may be anyone: one with a public token or a token in the URL, or a page of a listed origin
// on a server without tokens. Strangers can add writes, and learn whether those were taken. They are not shown offsets,
// rejects or the causes of failures, and they cannot run an update.

var errStrangerWaits = fault.New(fault.Forbidden,
	"wait=true runs an update, which a public token, a token in the URL or another site's page without a token may not do")

// errorForStranger replaces the message of an error that is not known to be about the request, since it may name
// a back end's address, a topic or the database's columns. The code stays, so a sender still knows whether to retry.
func errorForStranger(err error) error {
	f := fault.Of(err)
	if isAboutRequest(f) {
		return err
	}
	hidden := errors.New("the server cannot take these writes now, for a reason that it shows only to a private token")
	if f.Code == fault.TooLarge {
		hidden = errors.New("the writes are too large for the queue: send fewer at a time")
	}
	return &fault.Error{Code: f.Code, Err: hidden, Facts: client.Problem{Queued: f.Facts.Queued}}
}

// isAboutRequest reports whether an error says only what the sender did wrong.
func isAboutRequest(f *fault.Error) bool {
	switch f.Code {
	case fault.Malformed, fault.Unauthorized, fault.Forbidden, fault.NotFound, fault.FedByStream, fault.TooSlow,
		fault.UnknownEncoding, fault.InvalidWrite, fault.InvalidParameter, fault.RateLimited:
		return true
	case fault.TooLarge:
		return !errors.Is(f, queue.ErrTooLarge) // That one quotes the broker.
	default:
		return false
	}
}
