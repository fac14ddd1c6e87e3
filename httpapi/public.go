package httpapi

import (
	"bytes"
	"errors"
	"strings"

	"mergeq/client"
	"mergeq/service/fault"
)

// A stranger is a caller who may be anyone: one with a public token or a token in the URL, or a page of a listed origin
// on a server without tokens. Strangers can add writes, and learn whether those were taken. They are not shown offsets,
// rejects or the causes of failures, and they cannot run an update.

var errStrangerWaits = fault.New(fault.Forbidden,
	"wait=true runs an update, which a public token, a token in the URL or another site's page without a token may not do")

// errorForStranger replaces the message of an error that is not about the request, since it may name
// a back end's address, a topic or the database's columns. The code stays, so a sender still knows whether to retry.
func errorForStranger(err error) error {
	f := fault.Of(err)
	switch f.Code {
	case fault.Unavailable, fault.DiskFull, fault.TooDeep, fault.SchemaChanged, fault.InvalidDefinition,
		fault.UnsafeTopic, fault.ForeignTopic, fault.Gap:
		hidden := errors.New("the server cannot take these writes now, for a reason that it shows only to a private token")
		return &fault.Error{Code: f.Code, Err: hidden, Facts: client.Problem{Queued: f.Facts.Queued}}
	default:
		return err
	}
}

// mayRepeatSecret reports whether a request may come from a sender that puts its token in the body too, as Segment's
// SDKs do, or a page that reports the URLs that it calls. A program that writes with a private Bearer token is spared the search.
func (c *call) mayRepeatSecret() bool {
	return c.stranger || c.carrier == inBasic || strings.HasSuffix(c.route.path, segmentPath)
}

// maskSecret overwrites each copy of a secret in a body with asterisks.
// Otherwise any token with the scope read would find it, in a record or a reject.
func maskSecret(body []byte, secret string) {
	if secret == "" {
		return
	}
	wanted := []byte(secret)
	for {
		start := bytes.Index(body, wanted)
		if start < 0 {
			return
		}
		for i := range wanted {
			body[start+i] = '*'
		}
		body = body[start+len(wanted):]
	}
}
