package apptest

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/httpapi"
	"mergeq/httpapi/metrics"
	"mergeq/service"
	"mergeq/service/pairing"
	"mergeq/test/harness"
)

// Options are a server's settings, for a test to change before it starts.
type Options struct {
	Service service.Config
	API     httpapi.Config
}

// A Server is a running mergeq.
type Server struct {
	URL     string
	Service *service.Service
	API     *httpapi.API
	// DB is the server's own pool of connections.
	DB *database.DB
	// Token, if set, is sent with each request.
	Token string
	// Stop shuts the server down. It is also called after the test.
	Stop func()

	t      *testing.T
	client *http.Client
}

func logger(t *testing.T) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// Start starts a server on the installation.
func (in *Install) Start(changes ...func(*Options)) *Server {
	in.t.Helper()
	s, err := in.TryStart(changes...)
	require.NoError(in.t, err)
	return s
}

// TryStart is Start for a server that may refuse to.
func (in *Install) TryStart(changes ...func(*Options)) (*Server, error) {
	in.t.Helper()
	db := in.OpenDB()
	in.closeLater(db)
	log := logger(in.t)
	measured := metrics.New()
	options := Options{
		Service: service.Config{
			Namespace: in.Namespace, Site: in.Site, Queue: in.Queue, Offsets: in.Offsets, DB: db, Log: log, Observe: measured.Observe,
		},
		API: httpapi.Config{Metrics: measured, Log: log},
	}
	for _, change := range changes {
		change(&options)
	}
	options.Service.Queue = sparedQueue{Queue: options.Service.Queue, plain: in.Queue, topic: pairing.Topic(in.Namespace)}
	svc, err := service.Start(in.t.Context(), options.Service)
	if err != nil {
		return nil, err
	}
	options.API.Service = svc
	server := httptest.NewUnstartedServer(nil)
	api := httpapi.New(options.API)
	server.Config = api.Server()
	server.Start()
	s := &Server{URL: server.URL, Service: svc, API: api, DB: options.Service.DB, t: in.t, client: server.Client()}
	s.Stop = sync.OnceFunc(func() {
		server.CloseClientConnections()
		server.Close()
		svc.Close()
	})
	in.t.Cleanup(s.Stop)
	return s, nil
}

// A Reply is an answer. Get reads its JSON by a gjson path.
type Reply = harness.Reply

// Try sends a request, with headers as names and values in turn. It is safe in any goroutine.
func (s *Server) Try(method, path, body string, headers ...string) (Reply, error) {
	api := harness.API{URL: s.URL, Token: s.Token, HTTP: s.client}
	return api.Do(s.t.Context(), method, path, body, headers...)
}

// Do sends a request, and requires a status.
func (s *Server) Do(status int, method, path, body string, headers ...string) Reply {
	s.t.Helper()
	reply, err := s.Try(method, path, body, headers...)
	require.NoError(s.t, err)
	require.Equal(s.t, status, reply.Status, "%s %s: %.1000s", method, path, reply.Body)
	return reply
}
