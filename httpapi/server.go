package httpapi

import (
	"errors"
	"log/slog"
	"net/http"
	"time"

	"mergeq/httpapi/connlimit"
)

// Limits on slow and idle clients.
const (
	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	idleTimeout   = 2 * time.Minute
	maxHeader     = 64 << 10
)

// Server returns an HTTP server for the API, with its limits on clients.
func (a *API) Server() *http.Server {
	server := &http.Server{
		Handler: a, ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeader, ErrorLog: slog.NewLogLogger(a.Log.Handler(), slog.LevelWarn),
	}
	connlimit.Configure(server)
	server.RegisterOnShutdown(a.endTails)
	return server
}

func (a *API) healthz(c *call) error { return c.ok(object{"status": "ok"}, nil) }

// readyz does not say why, since it needs no token.
func (a *API) readyz(c *call) error {
	if err := a.Service.Ready(c.ctx); err != nil {
		a.Log.Debug("not ready", "error", err)
		return errors.New("the queue cannot take writes")
	}
	return c.ok(object{"status": "ready"}, nil)
}
