package embedded

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"mergeq/queue"
	"mergeq/queue/queuetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	queuetest.Run(t, func(t *testing.T) queue.Queue {
		q, err := Open(t.TempDir())
		require.NoError(t, err)
		return q
	})
}

func TestSettingsHoldOnNewAndOldFiles(t *testing.T) {
	f := newFixture(t)
	for range 2 {
		for pragma, want := range map[string]string{
			"journal_mode": "wal", "synchronous": "2", "auto_vacuum": "2", "page_size": "16384", "user_version": "2",
		} {
			var got string
			require.NoError(t, f.store.writer.QueryRowContext(t.Context(), "PRAGMA "+pragma).Scan(&got))
			assert.Equal(t, want, got, pragma)
		}
		f.restart()
	}
}

func TestFolderIsPrivateAndLocked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "odd ?#%41 name")
	q, err := Open(dir)
	require.NoError(t, err)
	defer func() { require.NoError(t, q.Close()) }()

	for file, want := range map[string]os.FileMode{
		".": 0o700, lockFile: 0o600, dataFile: 0o600, dataFile + "-wal": 0o600, dataFile + "-shm": 0o600,
	} {
		info, err := os.Stat(filepath.Join(dir, file))
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), file)
	}
	_, err = Open(dir)
	require.ErrorIs(t, err, errLocked)
	assert.ErrorContains(t, err, dir)
}

func TestOpenRefusesWhatItCannotTrust(t *testing.T) {
	for statement, want := range map[string]string{
		`PRAGMA user_version = 3`:                 "upgrade mergeq",
		`PRAGMA user_version = 0`:                 "another program",
		`UPDATE batches SET count = 7`:            "fails its checksum",
		`DELETE FROM partitions WHERE number = 0`: "lost partition 0",
		`DELETE FROM topics`:                      "corrupt",
	} {
		t.Run(statement, func(t *testing.T) {
			f := newFixture(t)
			f.fill("a")
			f.shutDown()
			f.tamper(statement)
			for range 2 { // A failure must not leave the folder locked.
				_, err := Open(f.dir)
				require.ErrorContains(t, err, want)
			}
		})
	}
}

func TestRestartKeepsTheLog(t *testing.T) {
	f := newFixture(t)
	f.pack("a", "b", "c")
	for _, low := range []int64{0, 2, 3} {
		f.trim(low)
		log, records := f.log(), f.read(low, 3)
		f.restart()
		assert.Equal(t, log, f.log())
		assert.Equal(t, records, f.read(low, 3))
	}
	f.fill("d")
	assert.Equal(t, []string{"d"}, f.values(3, 4))
	assert.NotEqual(t, f.log().ID, newFixture(t).log().ID)
}

func TestTimeNeverGoesBack(t *testing.T) {
	start := time.Unix(2_000_000_000, 0)
	clock := start.Add(time.Hour)
	f := newFixture(t, func(h *host) {
		h.now = func() time.Time { clock = clock.Add(-time.Hour); return clock }
	})

	f.fill("a", "b")
	assert.Equal(t, start, f.read(1, 2)[0].Time)
	f.restart()
	f.fill("c")
	assert.Equal(t, start, f.read(2, 3)[0].Time)
	f.trim(3)
	f.restart()
	f.fill("d")
	assert.Equal(t, start, f.read(3, 4)[0].Time)
}

func TestCallsGiveUpOnAHungDisk(t *testing.T) {
	f := newFixture(t)
	f.fill("a")
	f.host.stallTimeout = 20 * time.Millisecond
	f.restart()
	f.store.writeLock.lock()
	f.store.readLock.lock()

	err := f.tryAppend([]byte("b"))
	require.ErrorIs(t, err, errStalled)
	require.NotErrorIs(t, err, queue.ErrNotQueued, "it is still waiting")
	require.ErrorIs(t, f.tryAppend([]byte("c")), queue.ErrNotQueued)
	require.ErrorIs(t, f.Ping(t.Context()), errStalled)
	require.ErrorIs(t, f.Trim(t.Context(), name, 0, 1), errStalled)
	_, err = f.tryRead(0, 1)
	require.ErrorIs(t, err, errStalled)
	require.ErrorIs(t, f.Close(), errStalled)

	f.store.readLock.unlock()
	f.store.writeLock.unlock()
	f.Queue = nil
	require.Eventually(t, func() bool {
		q, err := Open(f.dir)
		return err == nil && q.Close() == nil
	}, time.Minute, 5*time.Millisecond, "the folder is released once the disk answers")
}
