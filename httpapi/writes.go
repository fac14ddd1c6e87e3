package httpapi

import (
	"bytes"
	"net/http"
	"strconv"

	"mergeq/client"
	"mergeq/service/fault"
	"mergeq/service/intake"
)

func (a *API) postWrites(c *call) error {
	receipt, err := a.takeWrites(c)
	switch {
	case err != nil:
		f := fault.Of(err)
		if statuses[f.Code] == http.StatusServiceUnavailable && f.Facts.Queued == "" {
			f.Facts.Queued = client.ProblemQueuedNo
		}
		return f
	case receipt.Applied:
		return c.ok(object{"accepted": receipt.Accepted, "offsets": receipt.Offsets, "rejected": receipt.Rejected, "rejects": showRejects(receipt.Rejects)}, nil)
	}
	begin(c.w, http.StatusAccepted, jsonType)
	_, _ = c.w.Write(appendReceipt(make([]byte, 0, 96), &receipt)) // The writes are queued, heard or not.
	return nil
}

func (a *API) takeWrites(c *call) (intake.Receipt, error) {
	request := intake.Request{IdempotencyKey: c.r.Header.Get("Idempotency-Key"), Wait: c.flag("wait")}
	options := c.spellingOptions()
	t, err := a.lookUp(c)
	if err != nil {
		return intake.Receipt{}, err
	}
	body, err := a.readText(c)
	if err != nil {
		return intake.Receipt{}, err
	}
	defer body.release()
	if request.Body = body.data; len(bytes.TrimSpace(body.data)) == 0 {
		return intake.Receipt{}, fault.New(fault.Malformed, "the body is empty: send a JSON object, an array of them, NDJSON or CSV")
	}
	if c.sendsCSV() {
		return a.writeCSV(c, t, request, options)
	}
	return a.writeJSON(c, t, body, request, options)
}

// appendReceipt spells the answer by hand, because it is on the hottest path.
func appendReceipt(out []byte, receipt *intake.Receipt) []byte {
	out = append(strconv.AppendInt(append(out, `{"accepted":`...), int64(receipt.Accepted), 10), `,"offsets":[`...)
	for i, place := range receipt.Offsets {
		if i > 0 {
			out = append(out, ',')
		}
		out = strconv.AppendInt(append(out, `{"partition":`...), int64(place.Partition), 10)
		out = append(strconv.AppendInt(append(out, `,"offset":`...), place.Offset, 10), '}')
	}
	return append(out, "]}\n"...)
}
