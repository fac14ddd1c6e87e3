package httpapi

import (
	"errors"
	"net/http"
	"strconv"

	"mergeq/client"
	"mergeq/service/catalog"
	"mergeq/service/fault"
)

// statuses holds the HTTP status of each error code. A test holds it to openapi.yaml.
var statuses = map[fault.Code]int{
	fault.Malformed:         http.StatusBadRequest,
	fault.Unauthorized:      http.StatusUnauthorized,
	fault.Forbidden:         http.StatusForbidden,
	fault.NotFound:          http.StatusNotFound,
	fault.MethodNotAllowed:  http.StatusMethodNotAllowed,
	fault.TooSlow:           http.StatusRequestTimeout,
	fault.Gap:               http.StatusConflict,
	fault.Backlog:           http.StatusConflict,
	fault.NeedsForce:        http.StatusConflict,
	fault.SchemaChanged:     http.StatusConflict,
	fault.UnsafeTopic:       http.StatusConflict,
	fault.FedByStream:       http.StatusConflict,
	fault.NoTable:           http.StatusConflict,
	fault.ForeignTopic:      http.StatusConflict,
	fault.TooLarge:          http.StatusRequestEntityTooLarge,
	fault.UnknownEncoding:   http.StatusUnsupportedMediaType,
	fault.InvalidWrite:      http.StatusUnprocessableEntity,
	fault.InvalidDefinition: http.StatusUnprocessableEntity,
	fault.InvalidParameter:  http.StatusUnprocessableEntity,
	fault.TooDeep:           http.StatusTooManyRequests,
	fault.Busy:              http.StatusTooManyRequests,
	fault.RateLimited:       http.StatusTooManyRequests,
	fault.DiskFull:          http.StatusServiceUnavailable,
	fault.Unavailable:       http.StatusServiceUnavailable,
}

// problemOf returns an error as an RFC 9457 document.
func problemOf(err error) *client.Problem {
	f := fault.Of(err)
	problem := f.Facts
	problem.Type = "about:blank"
	problem.Status = statuses[f.Code]
	problem.Title = http.StatusText(problem.Status)
	problem.Code = f.Code
	problem.Detail = f.Error()
	if fed, ok := errors.AsType[*catalog.FedError](err); ok {
		problem.Stream = fed.Stream
	}
	return &problem
}

// fail answers with an error.
func (c *call) fail(err error) {
	problem := problemOf(err)
	switch problem.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", retryAfter(err))
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer") // Never Basic, which a browser would ask its user for, and remember.
	}
	body, _ := encodeLine(problem) // A Problem is plain data, which always encodes.
	if len(body) > smallAnswer {
		// Only a list of invalid writes is so long. Nothing was queued, so the client can safely be told to ask again.
		if err := c.memory.Ensure(len(body)); err != nil {
			c.fail(err)
			return
		}
	}
	c.send(problem.Status, problemType, body)
}

// retryAfter returns the seconds after which a request that was refused for now may work.
func retryAfter(err error) string {
	if limited, ok := errors.AsType[*rateError](err); ok {
		return strconv.FormatInt(limited.retryAfter, 10)
	}
	return "1"
}
