package httpapi

import (
	"errors"
	"fmt"
	"strings"

	"mergeq/client"
	"mergeq/input/spelling"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/table"
)

const (
	// maxInvalid is the most objects that a refusal lists, and maxReason is the most bytes of each one's reason.
	maxInvalid = 10_000
	maxReason  = 300
	// invalidOverhead is the memory of an entry in that list, beside its text.
	invalidOverhead = 100
)

// allErrors reports whether a request to write has errors=all.
func (c *call) allErrors() bool {
	switch c.query.text("errors") {
	case "", "first":
		return false
	case "all":
		if isCSV(c.r) {
			c.query.refuse(`errors=all is only for JSON: with "on_invalid": "reject", the bad rows of CSV become rejects`)
		}
		return true
	default:
		c.query.refuse("errors must be first or all")
		return false
	}
}

// writeOrListInvalid is writeJSON with errors=all. It reads the body again only after a refusal,
// so a request that is accepted costs no more.
func (a *API) writeOrListInvalid(c *call, request writeRequest) (intake.Receipt, error) {
	receipt, err := a.writeJSON(c, request)
	if _, invalid := errors.AsType[*table.WriteError](err); !invalid {
		return receipt, err
	}
	if later := a.Service.Catalog.Recheck(c.ctx, request.stream); later != nil {
		// The client will drop what is listed, so the list must come from the definition that its next request meets.
		request.stream = later
		return a.writeOrListInvalid(c, request)
	}
	refusal := fault.Of(err)
	refusal.Facts.Invalid, err = a.listInvalid(c, request)
	if err != nil {
		return intake.Receipt{}, err
	}
	return intake.Receipt{}, refusal
}

// listInvalid returns the objects of a JSON body that are refused even with their spellings normalized.
func (a *API) listInvalid(c *call, request writeRequest) ([]client.InvalidObject, error) {
	text := request.body
	if spelling.HasForeignMark(text.data) {
		var err error
		text, err = c.toUTF8(text.data, spelling.Charset{}, 0)
		if err != nil {
			return nil, err
		}
		defer text.release()
	}
	var convert intake.Converter
	definition, err := spelledFields(request)
	canConvert := err == nil
	// Where invalid writes are queued, no spelling is a reason to refuse one.
	if canConvert && request.stream.OnInvalid != table.Reject {
		convert = spelling.EachJSON(definition, request.spelling)
		if err := text.chargeUnlessSmall(spelling.Growth * len(text.data)); err != nil {
			return nil, err
		}
	}

	var list []client.InvalidObject
	var size int
	var exhausted error
	err = a.Service.Intake.EachInvalid(request.stream, text.data, convert, func(invalid *table.WriteError) bool {
		entry := wireInvalid(invalid)
		list = append(list, entry)
		size += invalidOverhead + len(entry.Column) + len(entry.Reason)
		if size > smallAnswer {
			exhausted = c.memory.Ensure(2 * size) // The list is held twice while it is encoded.
		}
		return exhausted == nil && len(list) < maxInvalid
	})
	return list, errors.Join(err, exhausted)
}

// wireInvalid returns a fault as an entry of bounded size, which shares no memory with the body.
func wireInvalid(invalid *table.WriteError) client.InvalidObject {
	reason := invalid.Detail()
	if len(reason) > maxReason {
		reason = strings.ToValidUTF8(reason[:maxReason], "") + "…"
	}
	return client.InvalidObject{Index: invalid.Index, Column: fmt.Sprintf("%.80s", invalid.Column), Reason: strings.Clone(reason)}
}
