package httpapi

import (
	"net/http"

	"mergeq/httpapi/access"
)

// A route is one operation of the API.
type route struct {
	method, path string
	// scopes lists those that allow it, any one being enough. It is nil for a route that needs no token.
	scopes []access.Scope
	// parameters lists the query's. Any other is refused, so that a misspelt dry_run changes nothing.
	parameters []string
	handle     func(*call) error
}

func (a *API) routes() []route {
	const get, put, post, del, table = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete, "/v1/tables/{table}"
	var (
		admin      = []access.Scope{access.Admin}
		write      = []access.Scope{access.Write}
		read       = []access.Scope{access.Read}
		update     = []access.Scope{access.Update}
		monitor    = []access.Scope{access.Monitor, access.Read, access.Update}
		definition = []access.Scope{access.Read, access.Write, access.Update}
	)
	return []route{
		{get, "/healthz", nil, nil, a.healthz},
		{get, "/readyz", nil, nil, a.readyz},
		{get, "/", nil, nil, a.dashboard},
		{get, "/static/{file}", nil, nil, a.dashboard},
		{get, "/openapi.json", nil, nil, a.openAPI},
		{get, "/metrics", monitor, nil, a.scrape},
		{get, "/v1/activity", monitor, nil, a.activity},

		{get, "/v1/tables", definition, nil, a.listTables},
		{get, table, definition, nil, a.getTable},
		{get, table + "/arrays", definition, nil, a.getArrays},
		{put, table, admin, []string{"force"}, a.putTable},
		{del, table, admin, []string{"purge", "force"}, a.deleteTable},

		{post, table + "/writes", write, []string{"wait", "date_order", "decimal", "null"}, a.postWrites},
		{post, table + "/update", update, []string{"to", "partition", "max_records", "dry_run"}, a.update},
		{post, "/v1/update", update, []string{"max_records", "dry_run"}, a.updateAll},
		{get, table + "/depth", monitor, nil, a.depth},
		{get, "/v1/depth", monitor, nil, a.depthAll},
		{get, table + "/rows", read, []string{"limit", "cursor", "key", "pending", "format"}, a.rows},

		{get, table + "/updates", read, []string{"limit"}, a.history},
		{get, table + "/records", read, []string{"from", "to", "partition", "follow", "limit"}, a.records},
		{get, table + "/merged", read, []string{"from", "to", "partition", "format"}, a.merged},
		{get, table + "/offsets", read, []string{"at", "partition"}, a.offsets},
		{post, table + "/seek", admin, []string{"partition"}, a.seek},
		{post, table + "/pause", admin, []string{"partition"}, a.setPaused(true)},
		{post, table + "/resume", admin, []string{"partition"}, a.setPaused(false)},
		{post, table + "/trim", admin, nil, a.trim},

		{get, table + "/rejects", read, []string{"limit", "cursor", "key"}, a.rejects},
		{post, table + "/rejects/retry", admin, []string{"through"}, a.retryAll},
		{post, table + "/rejects/{id}/retry", admin, nil, a.retry},
		{del, table + "/rejects", admin, []string{"through", "key"}, a.discardAll},
		{del, table + "/rejects/{id}", admin, nil, a.discard},
	}
}
