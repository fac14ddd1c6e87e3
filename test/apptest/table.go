package apptest

import (
	"net/http"
	"strings"
)

// Counter defines a table with the text key k, the sum n, and the text a.
const Counter = `{"key": ["k"], "columns": [
	{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum"}, {"name": "a", "type": "text"}]}`

// With adds fields, given as JSON without braces, to a definition.
func With(definition, fields string) string { return "{" + fields + ", " + definition[1:] }

// A Table is a declared table or stream, as one server shows it.
type Table struct {
	Name   string
	Server *Server

	isStream bool
}

// DeclareStream declares a new stream. Like a table, it has Write, Update, Get and Do.
func (s *Server) DeclareStream(name, definition string) Table {
	s.t.Helper()
	stream := s.Stream(name)
	stream.Do(http.StatusCreated, http.MethodPut, "", definition)
	return stream
}

// Stream returns a stream that may have been declared elsewhere.
func (s *Server) Stream(name string) Table { return Table{Name: name, Server: s, isStream: true} }

// Declare declares a new table.
func (s *Server) Declare(name, definition string) Table {
	s.t.Helper()
	t := s.Table(name)
	t.Do(http.StatusCreated, http.MethodPut, "", definition)
	return t
}

// Table returns a table that may have been declared elsewhere.
func (s *Server) Table(name string) Table { return Table{Name: name, Server: s} }

// Path returns the URL path of one of the table's routes.
func (t Table) Path(route string) string {
	if t.isStream {
		return "/v1/streams/" + t.Name + route
	}
	return "/v1/tables/" + t.Name + route
}

// Do calls one of the table's routes, and requires a status.
func (t Table) Do(status int, method, route, body string, headers ...string) Reply {
	t.Server.t.Helper()
	return t.Server.Do(status, method, t.Path(route), body, headers...)
}

// Get reads one of the table's routes.
func (t Table) Get(route string) Reply {
	t.Server.t.Helper()
	return t.Do(http.StatusOK, http.MethodGet, route, "")
}

// Write queues one request.
func (t Table) Write(body string, headers ...string) Reply {
	t.Server.t.Helper()
	return t.Do(http.StatusAccepted, http.MethodPost, "/writes", body, headers...)
}

// Update applies what is queued.
func (t Table) Update() Reply {
	t.Server.t.Helper()
	return t.Do(http.StatusOK, http.MethodPost, "/update", "")
}

// Rows returns every row as the server formats it, in key order, as one JSON array.
func (t Table) Rows() string {
	t.Server.t.Helper()
	var rows []string
	cursor := ""
	for {
		page := t.Get("/rows?limit=10000&cursor=" + cursor)
		for _, row := range page.Get("rows").Array() {
			rows = append(rows, row.Raw)
		}
		cursor = page.Get("next").String()
		if cursor == "" {
			return "[" + strings.Join(rows, ",") + "]"
		}
	}
}
