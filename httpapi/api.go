// Package httpapi serves mergeq over HTTP: routes, access and errors.
package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"mergeq/httpapi/access"
	"mergeq/httpapi/metrics"
	"mergeq/service"
	"mergeq/service/fault"
)

// Config is what the API serves, and to whom.
type Config struct {
	Service *service.Service
	// Metrics must be those that observe the Service's updates.
	Metrics *metrics.Metrics
	// Tokens may be empty only on a loopback address. Every local program may then do everything.
	Tokens access.Tokens
	Log    *slog.Logger
}

// An API is an http.Handler.
type API struct {
	Config
	http.Handler
	bodies budget
	// streams and merges hold a slot for each request that reads the queue.
	streams, merges chan struct{}

	// closing ends the responses that would go on for ever, so that a shutdown can finish.
	closing  context.Context
	endTails context.CancelFunc
}

// New returns the API.
func New(config Config) *API {
	a := &API{Config: config, bodies: budget{limit: maxBodiesInFlight}, streams: make(chan struct{}, maxStreams), merges: make(chan struct{}, maxMerges)}
	a.closing, a.endTails = context.WithCancel(context.Background())
	router := chi.NewRouter()
	for _, route := range a.routes() {
		router.Method(route.method, route.path, a.handler(route))
	}
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		writeProblem(w, fault.New(fault.NotFound, "there is no route %.200q: /openapi.json lists them", r.URL.Path))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Allow"] = allowedMethods(router, r.URL.Path)
		writeProblem(w, fault.New(fault.MethodNotAllowed, "this route takes %q", w.Header().Values("Allow")))
	})
	a.Handler = router
	return a
}

// allowedMethods returns those of the route that fits a path best: "rejects/retry" is not "rejects/{id}".
func allowedMethods(router *chi.Mux, path string) (methods []string) {
	best := ""
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		switch pattern := router.Find(chi.NewRouteContext(), method, path); {
		case pattern == "":
		case pattern == best:
			methods = append(methods, method)
		case best == "" || strings.Count(pattern, "{") < strings.Count(best, "{"):
			best, methods = pattern, []string{method}
		}
	}
	return methods
}

func (a *API) handler(route route) http.HandlerFunc {
	takesWrites := strings.HasSuffix(route.path, "/writes")
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{w: w, r: r, ctx: r.Context(), table: chi.URLParam(r, "table")}
		err := a.authorize(c, &route)
		if err == nil {
			err = c.readQuery(route.parameters)
		}
		if err == nil {
			err = route.handle(c)
		}
		if err == nil {
			return
		}
		if takesWrites {
			a.countRefusal(c, err)
		}
		writeProblem(w, err)
	}
}
