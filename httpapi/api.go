// Package httpapi serves mergeq over HTTP: routes, access and errors.
package httpapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"
	"golang.org/x/time/rate"

	"mergeq/httpapi/access"
	"mergeq/httpapi/connlimit"
	"mergeq/httpapi/metrics"
	"mergeq/service"
	"mergeq/service/fault"
	"mergeq/service/mempool"
)

// answerMemory is what all reads and their answers may hold together.
const answerMemory = 160 << 20

// Config is what the API serves, and to whom.
type Config struct {
	Service *service.Service
	// Metrics must be those that observe the Service's updates.
	Metrics *metrics.Metrics
	// Tokens may be empty only on a loopback address. Every local program may then do everything.
	// They are those of the start: SetTokens replaces them.
	Tokens access.Tokens
	Log    *slog.Logger
}

// An API is an http.Handler.
type API struct {
	Config
	router  http.Handler
	tokens  atomic.Pointer[access.Tokens]
	bodies  budget
	answers *mempool.Pool
	// lastExhausted is when a request was last refused for lack of memory in answers.
	lastExhausted atomic.Pointer[time.Time]
	// refusalLog bounds how often a refused write is logged.
	refusalLog *rate.Limiter
	// streams and merges hold a slot for each request that reads the queue.
	streams, merges chan struct{}

	// closing ends the responses that would go on for ever, so that a shutdown can finish.
	closing  context.Context
	endTails context.CancelFunc
}

// New returns the API.
func New(config Config) *API {
	a := &API{Config: config, bodies: budget{limit: bodyMemory}, streams: make(chan struct{}, maxStreams), merges: make(chan struct{}, maxMerges)}
	a.tokens.Store(&config.Tokens)
	a.refusalLog = rate.NewLimiter(rate.Every(time.Second), 10)
	a.answers = mempool.New(answerMemory)
	a.closing, a.endTails = context.WithCancel(context.Background())
	router := chi.NewRouter()
	for _, route := range a.routes() {
		// An id is digits, or else rejects/retry would have the methods of rejects/{id} too.
		pattern := strings.Replace(route.path, "{id}", "{id:[0-9]+}", 1)
		router.Method(route.method, pattern, a.handler(route))
		if route.method == http.MethodGet {
			router.Head(pattern, a.handler(route)) // The HTTP server drops the body.
		}
	}
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		a.newCall(w, r).fail(fault.New(fault.NotFound, "there is no route %.200q: /openapi.json lists them", r.URL.Path))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete} {
			if router.Match(chi.NewRouteContext(), method, r.URL.Path) {
				w.Header().Add("Allow", method)
			}
		}
		a.newCall(w, r).fail(fault.New(fault.MethodNotAllowed, "this route takes %q", w.Header().Values("Allow")))
	})
	a.router = router
	return a
}

// ServeHTTP charges the request to its connection, and routes it.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn := connlimit.Of(r)
	charge, err := conn.Begin(w, r)
	if err != nil {
		refusal := &call{api: a, w: w, r: r}
		refusal.fail(fault.New(fault.Busy, "%w", err))
		return
	}
	defer conn.End(charge)
	a.router.ServeHTTP(w, r)
}

func (a *API) newCall(w http.ResponseWriter, r *http.Request) *call {
	return &call{api: a, w: w, r: r, ctx: r.Context(), conn: connlimit.Of(r), claim: claim{budget: &a.bodies}, memory: a.answers.Reserve()}
}

func (a *API) handler(route route) http.HandlerFunc {
	takesWrites := strings.HasSuffix(route.path, "/writes")
	return func(w http.ResponseWriter, r *http.Request) {
		c := a.newCall(w, r)
		c.route, c.table = &route, chi.URLParam(r, "table")
		defer c.memory.Release()
		err := a.authorize(c)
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
			a.logInvalidWrite(c, err)
		}
		if errors.Is(err, mempool.ErrExhausted) {
			a.lastExhausted.Store(new(time.Now()))
		}
		c.memory.Release()
		c.fail(err)
	}
}
