package httpapi

import (
	"errors"
	"regexp"
	"slices"

	"mergeq/httpapi/metrics"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/table"
)

// This file tells the operator of refused writes, in the metrics and the log.

// countRefusedWrite counts a refusal in the metrics. It leaves out a client that hung up,
// which would look like a failing back end.
func (a *API) countRefusedWrite(c *call, err error) {
	if c.ctx.Err() != nil {
		return
	}
	name := c.table
	if a.Service.Catalog.Cached(name) == nil {
		name = metrics.NoTable
	}
	a.Metrics.CountRefusal(name, fault.Of(err).Code)
}

// logInvalidWrite tells the operator of a sender whose writes are refused, since many senders
// never look at the answer. The error's own message is left out, because it quotes values.
func (a *API) logInvalidWrite(c *call, err error) {
	f := fault.Of(err)
	if f.Code != fault.InvalidWrite && f.Code != fault.Malformed {
		return
	}
	if !a.refusalLog.Allow() {
		return
	}
	reason := "the body does not fit its format or the table"
	if invalid, ok := errors.AsType[*table.WriteError](err); ok && invalid.Cause != "" {
		reason = invalid.Cause
	}
	a.Log.Warn("write refused", "table", c.table, "column", a.columnForLog(c.table, f.Facts.Column), "reason", reason)
}

var plainName = regexp.MustCompile(`^[$\pL_][\pL\pN_]*$`)

// columnForLog hides a field's name that may be data, as in an object keyed by email address.
// It keeps the table's columns, and any name that looks like a misspelling of one.
func (a *API) columnForLog(tableName, field string) string {
	if field == "" || plainName.MatchString(field) {
		return field
	}
	hasColumn := func(t *catalog.Table) bool { return t.Lookup(field) != nil }
	if stream := a.Service.Catalog.Cached(tableName); stream != nil && slices.ContainsFunc(stream.Tables, hasColumn) {
		return field
	}
	return "…"
}
