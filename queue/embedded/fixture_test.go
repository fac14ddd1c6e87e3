package embedded

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

const name = "counters"

// A fixture is a queue with one topic of two partitions. Its helpers act on the first.
type fixture struct {
	*Queue
	t    testing.TB
	dir  string
	host host
}

func newFixture(t testing.TB, changes ...func(*host)) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: t.TempDir(), host: realHost()}
	for _, change := range changes {
		change(&f.host)
	}
	f.start()
	t.Cleanup(f.shutDown)
	require.NoError(t, f.Ensure(t.Context(), name, 2))
	return f
}

func (f *fixture) start() {
	var err error
	f.Queue, err = open(f.dir, f.host)
	require.NoError(f.t, err)
}

func (f *fixture) shutDown() {
	if f.Queue != nil {
		assert.NoError(f.t, f.Close())
		f.Queue = nil
	}
}

func (f *fixture) restart() {
	f.shutDown()
	f.start()
}

func (f *fixture) tryAppend(value []byte) error {
	return f.Append(f.t.Context(), name, []queue.Record{{Value: value}})
}

// fill appends each value in a commit of its own.
func (f *fixture) fill(values ...string) {
	for _, value := range values {
		require.NoError(f.t, f.tryAppend([]byte(value)))
	}
}

// pack appends values in one commit.
func (f *fixture) pack(values ...string) {
	var g *commitGroup
	f.store.writeLock.lock()
	for _, value := range values {
		g = f.enqueue([]byte(value))
	}
	f.store.writeLock.unlock()
	require.NoError(f.t, g.awaitCommit(f.t.Context()))
}

// enqueue is an Append that does not wait.
func (f *fixture) enqueue(value []byte) *commitGroup {
	g, _, err := f.joinGroup(name, []queue.Record{{Value: value}}, nil)
	assert.NoError(f.t, err)
	return g
}

func (f *fixture) tryRead(from, to int64) (records []queue.Record, err error) {
	err = f.Read(f.t.Context(), name, []queue.Span{{From: from, To: to}}, func(r queue.Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}

func (f *fixture) read(from, to int64) []queue.Record {
	records, err := f.tryRead(from, to)
	require.NoError(f.t, err)
	return records
}

func (f *fixture) values(from, to int64) (values []string) {
	for _, r := range f.read(from, to) {
		values = append(values, string(r.Value))
	}
	return values
}

func (f *fixture) trim(before int64) {
	require.NoError(f.t, f.Trim(f.t.Context(), name, 0, before))
}

func (f *fixture) log() queue.Log {
	log := f.Describe(f.t.Context(), name)[0]
	require.NoError(f.t, log.Err)
	return log
}

// tamper changes the file behind the queue's back.
func (f *fixture) tamper(statement string) {
	db, err := sql.Open("sqlite3", filepath.Join(f.dir, dataFile))
	require.NoError(f.t, err)
	defer func() { require.NoError(f.t, db.Close()) }()
	_, err = db.ExecContext(f.t.Context(), statement)
	require.NoError(f.t, err)
}

// configure runs a statement on the queue's own writer.
func (f *fixture) configure(statement string) {
	f.store.writeLock.lock()
	defer f.store.writeLock.unlock()
	require.NoError(f.t, f.store.exec(f.t.Context(), statement))
}

func (f *fixture) fileSize(file string) int {
	info, err := os.Stat(filepath.Join(f.dir, file))
	require.NoError(f.t, err)
	return int(info.Size())
}
