package apptest

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/database"
	"mergeq/httpapi"
	"mergeq/httpapi/metrics"
	"mergeq/service"
	"mergeq/service/pairing"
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
	db, log, measured := in.OpenDB(), logger(in.t), metrics.New()
	in.closeLater(db, nil)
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
	server.Config = httpapi.New(options.API).Server()
	server.Start()
	s := &Server{URL: server.URL, Service: svc, DB: options.Service.DB, t: in.t, client: server.Client()}
	s.Stop = sync.OnceFunc(func() {
		server.CloseClientConnections()
		server.Close()
		svc.Close()
	})
	in.t.Cleanup(s.Stop)
	return s, nil
}

// A Reply is an answer. Get reads its JSON by a gjson path.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Get returns a part of the body.
func (r Reply) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// Try sends a request, with headers as names and values in turn. It is safe in any goroutine.
func (s *Server) Try(method, path, body string, headers ...string) (Reply, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	if s.Token != "" {
		request.Header.Set("Authorization", "Bearer "+s.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := s.client.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(text)}, err
}

// Do sends a request, and requires a status.
func (s *Server) Do(status int, method, path, body string, headers ...string) Reply {
	s.t.Helper()
	reply, err := s.Try(method, path, body, headers...)
	require.NoError(s.t, err)
	require.Equal(s.t, status, reply.Status, "%s %s: %.1000s", method, path, reply.Body)
	return reply
}
