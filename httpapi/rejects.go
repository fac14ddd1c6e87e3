package httpapi

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/client"
	"mergeq/service/fault"
	"mergeq/service/inspect"
	"mergeq/table"
)

func (a *API) listRejects(c *call) error {
	wanted := inspect.RejectQuery{
		After: c.query.number("cursor", 0, 0, math.MaxInt64),
		Limit: int(c.query.number("limit", defaultPage, 1, maxPage)),
		Key:   c.query.key(),
	}
	stream, err := c.streamOrWithdrawn()
	if err != nil {
		return err
	}
	page, err := a.Service.Inspect.Rejects(c.ctx, stream, wanted, &c.memory)
	if err != nil {
		return err
	}
	_ = c.sendRejects(page) // It fails only if the client has gone.
	return nil
}

// retryReject takes a correction as its body, or an empty body to retry the write as it is.
func (a *API) retryReject(c *call) error {
	id, err := c.rejectID()
	if err != nil {
		return err
	}
	correction, err := c.readUnpacked()
	if err != nil {
		return err
	}
	defer correction.release()
	result, err := a.Service.Admin.Retry(c.ctx, c.table, id, bytes.TrimSpace(correction.data))
	if err != nil {
		return err
	}
	return c.ok(result)
}

func (a *API) retryRejects(c *call) error {
	through := c.query.through()
	if err := c.readNoSettings(); err != nil {
		return err
	}
	if _, err := c.declaredStream(); err != nil {
		return err
	}
	result, err := a.Service.Admin.RetryAll(c.ctx, c.table, through)
	if result.Rejected > 0 {
		a.Log.Warn("writes rejected again", "table", c.table, "rejected", result.Rejected, "retried", result.Retried)
	}
	if err != nil {
		return err
	}
	return c.ok(result)
}

func (a *API) discardReject(c *call) error {
	id, err := c.rejectID()
	if err != nil {
		return err
	}
	if err := a.Service.Admin.Discard(c.ctx, c.table, id); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (a *API) discardRejects(c *call) error {
	through := c.query.through()
	key := c.query.key()
	if err := c.readNoSettings(); err != nil {
		return err
	}
	stream, err := c.streamOrWithdrawn()
	if err != nil {
		return err
	}
	var count int64
	if key == nil {
		count, err = a.Service.Admin.DiscardAll(c.ctx, stream, through)
	} else {
		count, err = a.Service.Admin.DiscardKey(c.ctx, stream, key, through, &c.memory)
	}
	if err != nil {
		return err
	}
	return c.ok(client.DiscardResult{Discarded: count})
}

// through returns the ID of the last reject that an action may touch. Without the parameter, that is any.
func (q *query) through() int64 {
	// A script's unset variable must not widen a discard to everything.
	if q.values.Has("through") && q.text("through") == "" {
		q.refuse(`through needs a value: the "last_id" of the list of rejects`)
	}
	return q.number("through", math.MaxInt64, 0, math.MaxInt64)
}

// rejectID returns the ID in the path.
func (c *call) rejectID() (int64, error) {
	id, err := strconv.ParseInt(chi.URLParam(c.r, "id"), 10, 64)
	if err != nil {
		return 0, fault.New(fault.NotFound, "a reject's id is a whole number")
	}
	return id, nil
}

// maxBrackets keeps a write that is shown as an object below the 10,000 levels that the JSON encoder allows.
const maxBrackets = 9000

// asObject returns a rejected write if it can be shown as the JSON object that it is. Otherwise it returns nil,
// and the write is shown as a string. An object that the encoder refuses would spoil the whole answer.
func asObject(write string) jsontext.Value {
	if strings.Count(write, "[")+strings.Count(write, "{") >= maxBrackets {
		return nil
	}
	value := jsontext.Value(write)
	if value.Kind() != '{' || !value.IsValid() {
		return nil
	}
	return value
}

// wireReject converts a reject to the API's type. Its Write is nil if that must be shown as a string.
func wireReject(reject *inspect.Reject) client.Reject {
	return client.Reject{
		ID:        reject.ID,
		Partition: reject.Partition,
		Offset:    reject.Offset,
		Index:     reject.Index,
		QueuedAt:  reject.QueuedAt.UTC(),
		Write:     asObject(reject.Write),
		Error:     reject.Error,
		Table:     reject.Table,
	}
}

// wireRejects converts the rejects of a receipt. The result is never nil, which would leave the list out.
func wireRejects(rejects []inspect.Reject) []client.Reject {
	converted := make([]client.Reject, len(rejects))
	for i := range rejects {
		converted[i] = wireReject(&rejects[i])
		if converted[i].Write != nil {
			continue
		}
		text := rejects[i].Write
		converted[i].Write = table.AppendString(nil, text)
		if !utf8.ValidString(text) {
			converted[i].WriteBase64 = []byte(text)
		}
	}
	return converted
}

// sendRejects sends a client.RejectPage in parts, since a write that is not JSON can grow sevenfold when it is
// escaped. A bufio.Writer keeps its first error, so only the last write needs to look for one.
func (c *call) sendRejects(page inspect.RejectPage) error {
	empty := client.RejectPage{Count: page.Count, LastID: &page.LastID}
	if page.More {
		empty.Next = new(strconv.FormatInt(page.Rejects[len(page.Rejects)-1].ID, 10))
	}
	opening, _ := encodeLine(empty) // It is plain data, which always encodes.
	// The list is the last field, so the rejects go just before the page's closing.
	const closing = "]}\n"

	c.begin(http.StatusOK, jsonType)
	out := bufio.NewWriterSize(partWriter{c}, smallAnswer)
	_, _ = out.Write(bytes.TrimSuffix(opening, []byte(closing)))
	for i := range page.Rejects {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		if err := writeReject(out, &page.Rejects[i]); err != nil {
			return err
		}
	}
	_, _ = out.WriteString(closing)
	return out.Flush()
}

// writeReject writes a client.Reject. A write that is shown as a string is never held whole in that form.
func writeReject(out *bufio.Writer, reject *inspect.Reject) error {
	converted := wireReject(reject)
	if converted.Write != nil {
		return json.MarshalWrite(out, converted, encodeOptions)
	}
	otherFields, err := json.Marshal(converted, encodeOptions)
	if err != nil {
		return err
	}
	_, _ = out.WriteString(`{"write":"`)
	writeEscaped(out, reject.Write)
	if !utf8.ValidString(reject.Write) {
		_, _ = out.WriteString(`","write_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		_, _ = io.WriteString(encoder, reject.Write)
		_ = encoder.Close()
	}
	_, _ = out.WriteString(`",`)
	_, err = out.Write(otherFields[len("{"):])
	return err
}

// writeEscaped writes the inside of a JSON string, a part at a time.
func writeEscaped(out *bufio.Writer, text string) {
	var quoted []byte
	for text != "" {
		end := min(smallAnswer, len(text))
		// A part takes in the rest of the character that it ends in.
		for extra := 1; extra < utf8.UTFMax && end < len(text) && !utf8.RuneStart(text[end]); extra++ {
			end++
		}
		quoted = table.AppendString(quoted[:0], text[:end])
		_, _ = out.Write(quoted[1 : len(quoted)-1])
		text = text[end:]
	}
}
