package httpapi

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/client"
	"mergeq/service/fault"
)

// An object is a JSON object that needs no type of its own.
type object = map[string]any

var (
	jsonType = []string{"application/json"}
	noSniff  = []string{"nosniff"}

	replyOptions = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
)

// ok answers 200 with a value, or else returns the error that came with it.
func (c *call) ok(value any, err error) error {
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, value)
}

func (c *call) reply(status int, value any) error {
	body, err := json.Marshal(value, replyOptions)
	if err != nil {
		return err
	}
	if len(body) > smallAnswer {
		// Only a read may be refused at this point. Any other request has had its effect.
		err := c.memory.Ensure(len(body))
		if err != nil && c.r.Method == http.MethodGet {
			return err
		}
	}
	c.send(status, jsonType, append(body, '\n'))
	return nil
}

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
	fault.TooLarge:          http.StatusRequestEntityTooLarge,
	fault.UnknownEncoding:   http.StatusUnsupportedMediaType,
	fault.InvalidWrite:      http.StatusUnprocessableEntity,
	fault.InvalidDefinition: http.StatusUnprocessableEntity,
	fault.InvalidParameter:  http.StatusUnprocessableEntity,
	fault.TooDeep:           http.StatusTooManyRequests,
	fault.Busy:              http.StatusTooManyRequests,
	fault.DiskFull:          http.StatusServiceUnavailable,
	fault.Unavailable:       http.StatusServiceUnavailable,
}

// problem returns an error as an RFC 9457 document.
func problem(err error) (status int, document *client.Problem) {
	f := fault.Of(err)
	document = &f.Facts
	document.Type = "about:blank"
	document.Status = statuses[f.Code]
	document.Title = http.StatusText(document.Status)
	document.Code = f.Code
	document.Detail = f.Error()
	return document.Status, document
}

// fail answers with an error.
func (c *call) fail(err error) {
	status, document := problem(err)
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, _ := json.Marshal(document, replyOptions) // Facts are plain data.
	c.send(status, []string{"application/problem+json"}, append(body, '\n'))
}
