package httpapi

import (
	"bytes"
	"math"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/service/fault"
	"mergeq/service/inspect"
)

type reject struct {
	ID        int64     `json:"id"`
	Partition int       `json:"partition"`
	Offset    int64     `json:"offset"`
	Index     int       `json:"index"`
	QueuedAt  time.Time `json:"queued_at"`
	// Write is the object as it was sent, or a string if it was anything else.
	Write       any    `json:"write,omitzero"`
	WriteBase64 []byte `json:"write_base64,omitempty"`
	Error       string `json:"error"`
}

func showRejects(rejects []inspect.Reject) []reject {
	shown := make([]reject, len(rejects))
	for i, r := range rejects {
		shown[i] = reject{ID: r.ID, Partition: r.Partition, Offset: r.Offset, Index: r.Index, QueuedAt: r.QueuedAt.UTC(), Write: r.Write, Error: r.Error}
		// Deeper than the encoder goes, an object would spoil the whole page.
		if value := jsontext.Value(r.Write); value.Kind() == '{' && bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) < 9000 && value.IsValid() {
			shown[i].Write = value
		} else if !utf8.ValidString(r.Write) {
			shown[i].WriteBase64 = []byte(r.Write)
		}
	}
	return shown
}

func (a *API) rejects(c *call) error {
	query := inspect.RejectQuery{
		After: c.number("cursor", 0, 0, math.MaxInt64),
		Limit: int(c.number("limit", 100, 1, maxPage)),
		Key:   c.query["key"],
	}
	t, err := a.lookUpQueue(c)
	if err != nil {
		return err
	}
	page, err := a.Service.Inspect.Rejects(c.ctx, t, query, &c.memory)
	if err != nil {
		return err
	}
	_ = sendRejects(c, page) // The client has gone.
	return nil
}

// through reads the last reject that an action may touch. Without the parameter, that is any.
func (c *call) through() int64 {
	// A script's unset variable must not widen a discard to everything.
	if c.query.Has("through") && c.query.Get("through") == "" {
		c.refuse(`through needs a value: the "last_id" of the list of rejects`)
	}
	return c.number("through", math.MaxInt64, 0, math.MaxInt64)
}

func (c *call) rejectID() (int64, error) {
	id, err := strconv.ParseInt(chi.URLParam(c.r, "id"), 10, 64)
	if err != nil {
		return 0, fault.New(fault.NotFound, "a reject's id is a whole number")
	}
	return id, nil
}

func (a *API) retry(c *call) error {
	id, err := c.rejectID()
	if err != nil {
		return err
	}
	correction, err := a.readBody(c)
	if err != nil {
		return err
	}
	defer correction.release()
	return c.ok(a.Service.Admin.Retry(c.ctx, c.table, id, bytes.TrimSpace(correction.data)))
}

func (a *API) retryAll(c *call) error {
	through := c.through()
	if err := c.readSettings(&struct{}{}, fault.InvalidParameter); err != nil {
		return err
	}
	if _, err := a.lookUp(c); err != nil {
		return err
	}
	return c.ok(a.Service.Admin.RetryAll(c.ctx, c.table, through))
}

func (a *API) discard(c *call) error {
	id, err := c.rejectID()
	if err == nil {
		err = a.Service.Admin.Discard(c.ctx, c.table, id)
	}
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (a *API) discardAll(c *call) error {
	through, key := c.through(), c.query["key"]
	// Ignoring a "through" or "key" that was sent in the body would discard everything.
	if err := c.readSettings(&struct{}{}, fault.InvalidParameter); err != nil {
		return err
	}
	t, err := a.lookUpQueue(c)
	if err != nil {
		return err
	}
	var count int64
	if key == nil {
		count, err = a.Service.Admin.DiscardAll(c.ctx, t, through)
	} else {
		count, err = a.Service.Admin.DiscardKey(c.ctx, t, key, through, &c.memory)
	}
	return c.ok(object{"discarded": count}, err)
}
