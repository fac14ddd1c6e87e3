package httpapi

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"mergeq/httpapi/connlimit"
	"mergeq/service/catalog"
	"mergeq/service/mempool"
)

// A call is one request and its answer. It belongs to the request's goroutine.
type call struct {
	api   *API
	route *route
	w     http.ResponseWriter
	r     *http.Request
	// ctx is the request's context, with what its token implies for updates.
	ctx context.Context
	// table is the name in the path, which may be a stream's. It is empty on a route for all tables.
	table string
	// credential is empty on a route that needs no token.
	credential
	// stranger is set if the caller may be anyone. See stranger.go.
	stranger bool
	query    query

	// conn is nil unless the server listens through package connlimit.
	conn *connlimit.Conn
	// claim is what the request's bodies hold. Each gives its part back when it is released.
	claim claim
	// memory is what the answer holds. It is released when the answer has been sent.
	memory mempool.Reservation
}

func (a *API) newCall(w http.ResponseWriter, r *http.Request) *call {
	return &call{
		api:    a,
		w:      w,
		r:      r,
		ctx:    r.Context(),
		conn:   connlimit.Of(r),
		claim:  claim{budget: &a.bodies},
		memory: a.answers.Reserve(),
	}
}

// declaredStream returns the stream that the path names, which must be declared.
// Like the two methods below, it first refuses a call whose handler has read a bad parameter.
func (c *call) declaredStream() (*catalog.Stream, error) {
	if c.query.err != nil {
		return nil, c.query.err
	}
	return c.api.Service.Catalog.Get(c.ctx, c.table)
}

// streamOrWithdrawn also finds a withdrawn stream. It is for what that keeps, such as its rejects.
func (c *call) streamOrWithdrawn() (*catalog.Stream, error) {
	if c.query.err != nil {
		return nil, c.query.err
	}
	return c.api.Service.Catalog.GetOrWithdrawn(c.ctx, c.table)
}

// activeStream finds a stream that is declared, or is withdrawn and has records left.
func (c *call) activeStream() (*catalog.Stream, error) { return c.requireActive(c.streamOrWithdrawn()) }

// feedingStream is activeStream for a route that a fed table shares with its stream.
func (c *call) feedingStream() (*catalog.Stream, error) {
	stream, err := c.streamOrWithdrawn()
	if fed, ok := errors.AsType[*catalog.FedError](err); ok {
		stream, err = c.api.Service.Catalog.GetOrWithdrawn(c.ctx, fed.Stream)
	}
	return c.requireActive(stream, err)
}

// requireActive passes on the result of a look-up, unless the stream is withdrawn and has no records left.
func (c *call) requireActive(stream *catalog.Stream, err error) (*catalog.Stream, error) {
	if err != nil {
		return nil, err
	}
	if stream.Withdrawn && len(c.api.Service.Inspect.Active(c.ctx, []*catalog.Stream{stream})) > 0 {
		return stream, nil
	}
	return catalog.RequireDeclared(stream, nil)
}

// activeStreams returns the streams that are declared, or are withdrawn and have records left.
// It leaves out those that the call's token is not for, unless it is for one of their tables.
func (c *call) activeStreams() []*catalog.Stream {
	streams := slices.DeleteFunc(c.api.Service.Catalog.AllWithWithdrawn(), func(stream *catalog.Stream) bool {
		return !c.token.Reaches(stream.Name) && len(c.knownTables(stream)) == 0
	})
	return c.api.Service.Inspect.Active(c.ctx, streams)
}
