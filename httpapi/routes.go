package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"mergeq/httpapi/access"
	"mergeq/service/fault"
)

const (
	tablePath  = "/v1/tables/{table}"
	streamPath = "/v1/streams/{name}"
	writesPath = "/writes"
)

// A route is one operation of the API.
type route struct {
	method, path string
	// scopes lists those that allow it, any one being enough. It is nil for a route that needs no token.
	scopes []access.Scope
	// parameters lists the query's. Any other is refused, so that a misspelt dry_run changes nothing.
	parameters []string
	handler    handler
}

// A handler answers a call, or returns the error to answer with. It returns none once its answer has begun.
type handler func(*call) error

func (r *route) needsNoToken() bool { return r.scopes == nil }

func (r *route) takesWrites() bool {
	return strings.HasSuffix(r.path, writesPath) || strings.HasSuffix(r.path, segmentPath)
}

func (r *route) takesURLToken() bool { return slices.Contains(r.parameters, tokenParameter) }

// methods lists those that any route has.
var methods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete}

// routes lists the API. A test holds it to openapi.yaml, whose operations have the names of the handlers.
func (a *API) routes() []route {
	const get, put, post, del = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
	var (
		noToken    []access.Scope
		admin      = []access.Scope{access.Admin}
		write      = []access.Scope{access.Write}
		read       = []access.Scope{access.Read}
		update     = []access.Scope{access.Update}
		monitor    = []access.Scope{access.Monitor, access.Read, access.Update}
		definition = []access.Scope{access.Read, access.Write, access.Update}
		anyScope   = []access.Scope{access.Monitor, access.Read, access.Write, access.Update}
	)
	on := func(method, path string, handler handler, scopes []access.Scope, parameters ...string) route {
		return route{method: method, path: path, handler: handler, scopes: scopes, parameters: parameters}
	}

	// Each of these is served under tablePath and under streamPath. The two share one set of
	// names, so a name that a list such as /v1/depth gives works under either.
	aboutQueue := []route{
		// writes.go
		on(post, writesPath, a.write, write, "wait", "date_order", "decimal", "null", "errors", "status", tokenParameter),

		// segment.go
		on(post, segmentPath, a.writeSegmentBatch, write),

		// updates.go
		on(post, "/update", a.update, update, "to", "partition", "max_records", "dry_run"),

		// history.go
		on(get, "/updates", a.listHistory, read, "limit", "cursor", "kind"),

		// offsets.go
		on(get, "/offsets", a.resolvePosition, read, "at", "partition"),
		on(post, "/seek", a.seek, admin, "partition"),
		on(post, "/pause", a.pause, admin, "partition"),
		on(post, "/resume", a.resume, admin, "partition"),
		on(post, "/trim", a.trim, admin),

		// rejects.go
		on(get, "/rejects", a.listRejects, read, "limit", "cursor", "key"),
		on(post, "/rejects/retry", a.retryRejects, admin, "through"),
		on(post, "/rejects/{id}/retry", a.retryReject, admin),
		on(del, "/rejects", a.discardRejects, admin, "through", "key"),
		on(del, "/rejects/{id}", a.discardReject, admin),

		// records.go
		on(get, "/records", a.listRecords, read, "from", "to", "partition", "follow", "limit"),

		// monitor.go
		on(get, "/depth", a.getDepth, monitor),
	}

	routes := []route{
		// tables.go
		on(get, "/v1/tables", a.listTables, definition),
		on(get, tablePath, a.getTable, definition),
		on(get, tablePath+"/arrays", a.getArrays, definition),
		on(put, tablePath, a.declareTable, admin, "force"),
		on(del, tablePath, a.withdrawTable, admin, "purge", "force"),

		// streams.go
		on(get, "/v1/streams", a.listStreams, definition),
		on(get, streamPath, a.getStream, definition),
		on(put, streamPath, a.declareStream, admin, "force"),
		on(del, streamPath, a.withdrawStream, admin, "purge", "force"),

		// updates.go
		on(post, "/v1/update", a.updateAll, update, "max_records", "dry_run"),

		// rows.go
		on(get, tablePath+"/rows", a.listRows, read, "limit", "cursor", "key", "after", "pending", "columns", "format"),
		on(get, tablePath+"/merged", a.mergeRange, read, "from", "to", "partition", "columns", "format"),

		// monitor.go
		on(get, "/v1/depth", a.listDepths, monitor),
		on(get, "/v1/activity", a.getActivity, monitor),
		on(get, "/metrics", a.getMetrics, monitor),
		on(get, "/healthz", a.checkHealth, noToken),
		on(get, "/readyz", a.checkReadiness, noToken),

		// auth.go
		on(get, "/v1/token", a.getToken, anyScope),

		// pages.go
		on(get, "/", a.getDashboard, noToken),
		on(get, "/static/{file}", a.getDashboardFile, noToken),
		on(get, "/openapi.json", a.getOpenAPI, noToken),
	}
	for _, prefix := range []string{tablePath, streamPath} {
		for _, route := range aboutQueue {
			route.path = prefix + route.path
			routes = append(routes, route)
		}
	}
	return routes
}

func (a *API) newRouter() http.Handler {
	router := chi.NewRouter()
	for _, route := range a.routes() {
		serve := func(w http.ResponseWriter, r *http.Request) { a.serve(&route, w, r) }
		// An id is digits, or else rejects/retry would have the methods of rejects/{id} too.
		pattern := strings.Replace(route.path, "{id}", "{id:[0-9]+}", 1)
		router.MethodFunc(route.method, pattern, serve)
		if route.method == http.MethodGet {
			router.Head(pattern, serve) // The HTTP server drops the body.
		}
	}
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		a.newCall(w, r).fail(fault.New(fault.NotFound, "there is no route %.200q: /openapi.json lists them", withoutToken(r.URL.Path)))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		for _, method := range methods {
			if router.Match(chi.NewRouteContext(), method, r.URL.Path) {
				w.Header().Add("Allow", method)
			}
		}
		a.newCall(w, r).fail(fault.New(fault.MethodNotAllowed, "this route takes %q", w.Header().Values("Allow")))
	})
	return router
}
