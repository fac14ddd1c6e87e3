// Package servicetest runs the services inside a test, on the embedded queue and SQLite.
//
// Nothing here opens a socket, so it works in a testing/synctest bubble. There the clock is
// fake: sleeping for an hour takes no time, and synctest.Wait lets the background work settle.
package servicetest

import (
	"database/sql"
	"log/slog"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"

	"mergeq/client"
	"mergeq/database"
	"mergeq/database/sqlite"
	"mergeq/offsetstore"
	"mergeq/offsetstore/memory"
	"mergeq/queue"
	"mergeq/queue/embedded"
	"mergeq/service"
	"mergeq/service/admin"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/service/pairing"
	"mergeq/service/update"
	"mergeq/table"
)

const namespace = "test"

// Counter is the fields of a definition with the text key k and the sum n.
const Counter = `"key": ["k"], "columns": [{"name": "k", "type": "text"}, {"name": "n", "type": "int", "merge": "sum"}]`

// CheckedCounter creates the table t that Counter describes, with a constraint that rejects a negative sum.
const CheckedCounter = "CREATE TABLE t (k TEXT PRIMARY KEY, n INTEGER CHECK (n >= 0))"

// An Install is one set of back ends, which any number of servers can share. It is removed after the test.
type Install struct {
	Queue   queue.Queue
	Offsets offsetstore.Store

	t    *testing.T
	path string
	// application is the application's own access to the database.
	application *sql.DB
}

// New returns an Install with no tables and no server.
func New(t *testing.T) *Install {
	t.Helper()
	in := &Install{Offsets: memory.New(), t: t, path: filepath.Join(t.TempDir(), "tables.db")}
	var err error
	in.Queue, err = embedded.Open(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, in.Queue.Close()) })

	in.application, err = sql.Open("sqlite3", "file:"+url.PathEscape(in.path)+"?_journal_mode=WAL&_foreign_keys=on&_busy_timeout=10000")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, in.application.Close()) })
	return in
}

// Exec runs statements as the application.
func (in *Install) Exec(statements string) {
	in.t.Helper()
	_, err := in.application.ExecContext(in.t.Context(), statements)
	require.NoError(in.t, err)
}

// Number returns what a query of one number gives the application. Null is 0.
func (in *Install) Number(query string) int64 {
	in.t.Helper()
	var number sql.NullInt64
	require.NoError(in.t, in.application.QueryRowContext(in.t.Context(), query).Scan(&number))
	return number.Int64
}

// A Server is the services of one server, with their background work running.
type Server struct {
	*service.Service
	DB *database.DB

	t *testing.T
}

// Start starts a server, after making some changes to its configuration.
func (in *Install) Start(changes ...func(*service.Config)) *Server {
	in.t.Helper()
	engine, err := sqlite.Open(in.path, namespace)
	require.NoError(in.t, err)
	db := database.New(engine)
	in.t.Cleanup(func() { require.NoError(in.t, db.Close()) })

	config := service.Config{
		Namespace: namespace, Queue: in.Queue, Offsets: in.Offsets, DB: db,
		Site: pairing.Site{Database: "the database", Queue: "the queue"},
		Log:  slog.New(slog.NewTextHandler(in.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, change := range changes {
		change(&config)
	}
	services, err := service.Start(in.t.Context(), config)
	require.NoError(in.t, err)
	in.t.Cleanup(services.Close)
	return &Server{Service: services, DB: db, t: in.t}
}

// TryDeclare declares or changes a table, given its definition as JSON without the braces.
func (s *Server) TryDeclare(name, fields string, options admin.DeclareOptions) (*catalog.Stream, error) {
	s.t.Helper()
	definition := table.Definition{Name: name}
	require.NoError(s.t, json.Unmarshal([]byte("{"+fields+"}"), &definition, json.RejectUnknownMembers(true)))
	stream, _, err := s.Admin.Declare(s.t.Context(), definition, options)
	return stream, err
}

// Declare is TryDeclare with no options, for a definition that must be accepted.
func (s *Server) Declare(name, fields string) *catalog.Stream {
	s.t.Helper()
	stream, err := s.TryDeclare(name, fields, admin.DeclareOptions{})
	require.NoError(s.t, err)
	return stream
}

// TryDeclareStream declares or changes a shared stream, given its definition as JSON without the braces.
func (s *Server) TryDeclareStream(name, fields string, options admin.DeclareOptions) (*catalog.Stream, error) {
	s.t.Helper()
	definition := table.StreamDefinition{Name: name}
	require.NoError(s.t, json.Unmarshal([]byte("{"+fields+"}"), &definition, json.RejectUnknownMembers(true)))
	stream, _, err := s.Admin.DeclareStream(s.t.Context(), definition, options)
	return stream, err
}

// DeclareStream is TryDeclareStream with no options, for a definition that must be accepted.
func (s *Server) DeclareStream(name, fields string) *catalog.Stream {
	s.t.Helper()
	stream, err := s.TryDeclareStream(name, fields, admin.DeclareOptions{})
	require.NoError(s.t, err)
	return stream
}

// TryWrite sends one request of writes.
func (s *Server) TryWrite(name, body string) (intake.Receipt, error) {
	stream, err := s.Catalog.Get(s.t.Context(), name)
	if err != nil {
		return intake.Receipt{}, err
	}
	return s.Intake.Write(s.t.Context(), stream, intake.Request{Body: []byte(body)})
}

// Write is TryWrite for a request that must be accepted.
func (s *Server) Write(name, body string) intake.Receipt {
	s.t.Helper()
	receipt, err := s.TryWrite(name, body)
	require.NoError(s.t, err)
	return receipt
}

// Update applies all that is queued, which must succeed.
func (s *Server) Update(name string) update.Report {
	s.t.Helper()
	report, err := s.Updater.Update(s.t.Context(), name, update.Options{})
	require.NoError(s.t, err)
	return report
}

// Pause pauses some of a table's partitions, or all.
func (s *Server) Pause(name string, partitions ...int) {
	s.t.Helper()
	_, err := s.Admin.SetPaused(s.t.Context(), name, partitions, true)
	require.NoError(s.t, err)
}

// Resume resumes some of a table's partitions, or all.
func (s *Server) Resume(name string, partitions ...int) {
	s.t.Helper()
	_, err := s.Admin.SetPaused(s.t.Context(), name, partitions, false)
	require.NoError(s.t, err)
}

// Depth returns the depth of a table, which may be withdrawn.
func (s *Server) Depth(name string) client.Depth {
	s.t.Helper()
	stream, err := s.Catalog.GetOrWithdrawn(s.t.Context(), name)
	require.NoError(s.t, err)
	return s.Inspect.Depths(s.t.Context(), []*catalog.Stream{stream})[0]
}

// RequireFault stops the test unless err has the code, and returns the error's facts.
func RequireFault(t *testing.T, err error, code fault.Code) client.Problem {
	t.Helper()
	require.Error(t, err)
	classified := fault.Of(err)
	require.Equal(t, code, classified.Code, err)
	return classified.Facts
}
