package httpapi

import (
	"errors"
	"net/http"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mergeq/httpapi/connlimit"
	"mergeq/httpapi/metrics"
	"mergeq/service/fault"
	"mergeq/table"
)

func (a *API) scrape(c *call) error {
	gatherer := a.Metrics.Scrape(c.ctx, a.Service, a.visible(c), !c.token.Limited())
	return c.delegate(promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}))
}

// delegate lets another handler answer, in the time that any answer has.
func (c *call) delegate(handler http.Handler) error {
	err := http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(sendTimeout))
	if err == nil {
		handler.ServeHTTP(clientWriter{c.w, c.conn}, c.r)
	}
	return err
}

// A clientWriter tells the connection when a write waits for the client.
type clientWriter struct {
	http.ResponseWriter
	conn *connlimit.Conn
}

func (w clientWriter) Write(p []byte) (int, error) {
	w.conn.AwaitClient()
	defer w.conn.Resume()
	return w.ResponseWriter.Write(p)
}

// activity gives the dashboard the few counters that it draws, at a fraction of a scrape's cost.
func (a *API) activity(c *call) error {
	type entry struct {
		Table    string `json:"table"`
		Accepted int64  `json:"accepted"`
		Merged   int64  `json:"merged"`
		Rows     int64  `json:"rows"`
	}
	var entries []entry
	for _, t := range a.visible(c) {
		tally := a.Metrics.Tally(t.Name)
		rows := tally.Rows.Inserted + tally.Rows.Changed + tally.Rows.Deleted
		entries = append(entries, entry{t.Name, a.Service.Intake.Accepted(t.Name), tally.Merged(), rows})
	}
	return c.ok(object{"server": a.Metrics.Server, "tables": entries}, nil)
}

// countRefusal leaves out a client that hung up, which would look like a failing back end.
func (a *API) countRefusal(c *call, err error) {
	if c.ctx.Err() != nil {
		return
	}
	name := c.table
	if a.Service.Catalog.Cached(name) == nil {
		name = metrics.NoTable
	}
	a.Metrics.Refuse(name, fault.Of(err).Code)
}

// logInvalidWrite tells the operator of a sender whose writes are refused, since many senders
// never look at the answer. The error's own message is left out, because it quotes values.
func (a *API) logInvalidWrite(c *call, err error) {
	f := fault.Of(err)
	if f.Code != fault.InvalidWrite && f.Code != fault.Malformed || !a.refusalLog.Allow() {
		return
	}
	reason := "the body does not fit its format or the table"
	if bad, ok := errors.AsType[*table.WriteError](err); ok && bad.Cause != "" {
		reason = bad.Cause
	}
	column := f.Facts.Column
	a.Log.Warn("write refused", "table", c.table, "column", a.columnForLog(c.table, column), "reason", reason)
}

var plainName = regexp.MustCompile(`^[$\pL_][\pL\pN_]*$`)

// columnForLog hides a field's name that may be data, as in an object keyed by email address.
// It keeps the table's columns, and any name that looks like a misspelling of one.
func (a *API) columnForLog(tableName, field string) string {
	if field == "" || plainName.MatchString(field) {
		return field
	}
	if t := a.Service.Catalog.Cached(tableName); t != nil && t.Table.Lookup(field) != nil {
		return field
	}
	return "…"
}
