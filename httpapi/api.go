// Package httpapi serves mergeq over HTTP. The contract is openapi.yaml, from which the types of the
// answers in package client are generated.
//
// # The life of a request
//
// API.ServeHTTP charges the request to its connection, and the router finds its entry in routes.go.
// API.serve makes a call, which holds all the state of one request, and then finds the token (credentials.go),
// charges its rate (ratelimit.go), checks its rights (auth.go), parses the query (query.go) and runs the route's handler.
// A handler either answers (reply.go), or returns an error, which is sent as a problem document (problem.go).
// Rows, records and rejects are sent in parts. Once such an answer has begun its status cannot change,
// so a failure aborts the connection.
//
// A write goes from API.write through takeWrites (writes.go), which reads the body, to writejson.go or writecsv.go,
// which call intake.Service.Write. The bodies of two kinds of sender are first reshaped, in segment.go and cloudevents.go.
// A refused write is placed in its body by locate.go, listed with the others by invalid.go, and logged by refusals.go.
//
// Other sites' pages are let in by cors.go, and stranger.go limits what a caller who may be anyone can learn.
//
// # Memory
//
// Three budgets bound what clients can make the server hold:
//
//   - Connections and headers: package connlimit.
//   - Request bodies, what they are unpacked or converted to, and the records made of them: bodyMemory
//     (budget.go). A body is charged as it arrives (body.go, receive.go).
//   - Reads and their answers: the service's AnswerMemory. A call's reservation lasts until its answer is sent.
//
// A slow client keeps its share only while no other request wants it (stall.go). Apart from memory, only
// so many requests may read the queue or write a workbook at once (slots.go).
//
// # Handlers
//
// Each group of routes has a file: tables.go, streams.go, writes.go, updates.go, history.go, offsets.go,
// rejects.go, rows.go, records.go, monitor.go and pages.go. Those that take a small JSON body decode it with
// settings.go, and export.go sends rows as CSV, NDJSON or a workbook.
package httpapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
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

// Limits on slow and idle clients.
const (
	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
)

// Config is what the API serves, and to whom.
type Config struct {
	Service *service.Service
	// Metrics must be those that observe the Service's updates.
	Metrics *metrics.Metrics
	// Tokens may be empty only on a loopback address. Every local program may then do everything.
	// They are those of the start: SetTokens replaces them.
	Tokens access.Tokens
	// CORSOrigins lists the origins whose pages may call the API, as ParseOrigins returns them.
	CORSOrigins []string
	Log         *slog.Logger
}

// An API is an http.Handler.
type API struct {
	Config
	router http.Handler
	tokens atomic.Pointer[access.Tokens]

	// bodies and answers are the memory budgets of requests and of their answers.
	bodies  budget
	answers *mempool.Pool
	// lastExhausted is when a request was last refused for lack of memory in answers.
	lastExhausted atomic.Pointer[time.Time]
	// recordReads and mergedReads limit the requests to the routes records and merged.
	recordReads, mergedReads readSlots
	// workbooks limits the exports to Excel.
	workbooks readSlots

	// refusalLog bounds how often a refused write is logged.
	refusalLog *rate.Limiter

	// shuttingDown is canceled by beginShutdown. It ends the answers that would go on for ever.
	shuttingDown  context.Context
	beginShutdown context.CancelFunc
}

// New returns the API.
func New(config Config) *API {
	a := &API{
		Config:      config,
		bodies:      budget{limit: bodyMemory},
		answers:     config.Service.AnswerMemory,
		recordReads: newReadSlots(maxRecordReads, "reads of records"),
		mergedReads: newReadSlots(maxMergedReads, "reads of merged rows"),
		workbooks:   newReadSlots(maxWorkbooks, "exports to Excel"),
		refusalLog:  rate.NewLimiter(rate.Every(time.Second), 10),
	}
	a.tokens.Store(&config.Tokens)
	a.shuttingDown, a.beginShutdown = context.WithCancel(context.Background())
	a.router = a.withCORS(a.newRouter())
	return a
}

// Server returns an HTTP server for the API, with its limits on clients.
func (a *API) Server() *http.Server {
	server := &http.Server{
		Handler:           a,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeader,
		ErrorLog:          slog.NewLogLogger(a.Log.Handler(), slog.LevelWarn),
	}
	connlimit.Configure(server)
	server.RegisterOnShutdown(a.beginShutdown)
	return server
}

// ServeHTTP charges the request to its connection, and routes it.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	conn := connlimit.Of(r)
	charge, err := conn.Begin(w, r)
	if err != nil {
		a.refuseConnection(w, r, err)
		return
	}
	defer conn.End(charge)
	a.router.ServeHTTP(w, r)
}

// refuseConnection answers a request that its connection has no memory for, in a way that a page can read.
func (a *API) refuseConnection(w http.ResponseWriter, r *http.Request, err error) {
	a.withCORS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// This call has no conn, since the connection is not marked as being served.
		refusal := &call{api: a, w: w, r: r}
		refusal.fail(fault.New(fault.Busy, "%w", err))
	})).ServeHTTP(w, r)
}

// serve answers a request to a route.
func (a *API) serve(route *route, w http.ResponseWriter, r *http.Request) {
	c := a.newCall(w, r)
	c.route = route
	c.table = cmp.Or(chi.URLParam(r, "table"), chi.URLParam(r, "name"))
	defer c.memory.Release()

	err := a.handle(c)
	if err == nil {
		return
	}
	if route.takesWrites() {
		a.countRefusedWrite(c, err)
		a.logInvalidWrite(c, err)
	}
	if errors.Is(err, mempool.ErrExhausted) {
		a.lastExhausted.Store(new(time.Now()))
	}
	c.memory.Release() // The client may be slow to read even an error.
	if c.stranger {
		err = errorForStranger(err)
	}
	c.fail(c.withoutOtherTables(err))
}

// handle checks a call's token and query, and runs its handler.
func (a *API) handle(c *call) error {
	if c.route.needsNoToken() {
		return c.route.handler(c) // Its query is ignored, since probes and browsers add their own.
	}
	if err := a.authenticate(c); err != nil {
		return err
	}
	if err := rateFault(c.token, c.token.ChargeRequest()); err != nil {
		return err
	}
	if err := c.checkRights(); err != nil {
		return err
	}
	if err := c.query.parse(c.r.URL.RawQuery, c.route.parameters); err != nil {
		return err
	}
	return c.route.handler(c)
}
