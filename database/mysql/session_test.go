package mysql_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/database"
	"mergeq/database/backend"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

const counters = "CREATE TABLE counters (k int PRIMARY KEY, n int); INSERT INTO counters VALUES (1, 0), (2, 0)"

func TestNothingRunsAfterADeadlock(t *testing.T) {
	for name, lose := range map[string]func(context.Context, backend.Session) error{
		"in a statement": func(ctx context.Context, session backend.Session) error {
			_, err := session.ExecContext(ctx, "UPDATE counters SET n = 1 WHERE k = 2")
			return err
		},
		"amid a result": func(ctx context.Context, session backend.Session) error {
			_, err := backend.Collect(ctx, session, backend.ScanValue[int], "SELECT k FROM counters ORDER BY k FOR UPDATE")
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachSite(t, func(s *site) {
				ctx := s.Context()
				s.exec(counters + "; CREATE TABLE ballast (k int)")
				session := s.begin("stream")
				_, err := session.ExecContext(ctx, "UPDATE counters SET n = 1 WHERE k = 1")
				require.NoError(s, err)
				// The server gives up the transaction that has changed fewer rows.
				rival := s.appTx("UPDATE counters SET n = 2 WHERE k = 2; INSERT INTO ballast VALUES (0)" + strings.Repeat(", (0)", 100))
				var waiting errgroup.Group
				waiting.Go(func() error {
					_, err := rival.ExecContext(ctx, "UPDATE counters SET n = 2 WHERE k = 1")
					return err
				})
				s.awaitStatement("UPDATE counters%")
				require.ErrorIs(s, lose(ctx, session), backend.ErrConflict)
				require.NoError(s, waiting.Wait())
				require.NoError(s, rival.Rollback())

				for _, statement := range []string{"INSERT INTO counters VALUES (3, 3)", "COMMIT"} {
					_, err = session.ExecContext(ctx, statement)
					require.ErrorIs(s, err, backend.ErrConflict, statement)
				}
				require.ErrorIs(s, session.QueryRowContext(ctx, "SELECT 1").Scan(new(int)), backend.ErrConflict)
				session.Release()
				require.Equal(s, "0", s.ask(s.begin("stream"), "SELECT sum(n) FROM counters"))
			})
		})
	}
}

func TestNoStatementCommitsByItself(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec(counters)
		session := s.begin("stream")
		_, err := session.ExecContext(s.Context(), "ROLLBACK; UPDATE counters SET n = 1")
		require.NoError(s, err)
		session.Release()
		require.Equal(s, "0", s.ask(s.app, "SELECT sum(n) FROM counters"))
	})
}

func TestAWarningOfAChangedValueIsAnError(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec(counters)
		_, err := s.begin("stream").ExecContext(s.Context(), "UPDATE IGNORE counters SET n = 1e20")
		require.ErrorContains(s, err, "Out of range")
	})
}

func TestAFrozenHolderLosesItsLock(t *testing.T) {
	testenv.Slow(t)
	onEachSite(t, func(s *site) {
		idle := s.begin("idle")
		// This one stops reading a result that is larger than the network's buffers.
		s.exec("CREATE TABLE many (k int); INSERT INTO many VALUES (0)" + strings.Repeat(", (0)", 200))
		receiving := s.begin("receiving")
		rows, err := receiving.QueryContext(s.Context(), "SELECT repeat('x', 1000000) FROM many")
		require.NoError(s, err)
		defer rows.Close()
		require.NoError(s, rows.Err())

		s.begin("idle").Release()
		s.begin("receiving").Release()
		_, err = idle.ExecContext(s.Context(), "COMMIT")
		require.Error(s, err)
	})
}

func TestACancelledStatementGivesUpItsLocks(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec(counters)
		session := s.begin("stream")
		ctx, cancel := context.WithCancel(s.Context())
		var slow errgroup.Group
		slow.Go(func() error {
			// Unlike SLEEP, this does not look whether its client has left.
			_, err := session.ExecContext(ctx, "UPDATE counters SET n = 1 + benchmark(1e11, sha2(k, 256)) WHERE k = 1")
			return err
		})
		s.awaitStatement("UPDATE counters%")
		cancel()
		require.ErrorIs(s, slow.Wait(), context.Canceled)
		session.Release()
		s.exec("SET innodb_lock_wait_timeout = 10; UPDATE counters SET n = n + 5 WHERE k = 1")
		require.Equal(s, "5", s.ask(s.app, "SELECT sum(n) FROM counters"))
	})
}

func TestAWaitingBeginGoesBeforeLaterGroups(t *testing.T) {
	onEachSite(t, func(s *site) {
		ctx := s.Context()
		s.exec("INSERT INTO _mergeq_fences VALUES ('s'); INSERT INTO _mergeq_partition_checkpoints VALUES ('s', 0, ''), ('s', 1, '')")
		group, err := s.engine.BeginGroup(ctx, "s", []int{0})
		require.NoError(s, err)
		defer group.Release()
		var whole errgroup.Group
		whole.Go(func() error {
			session, err := s.engine.Begin(ctx, "s")
			if err == nil {
				session.Release()
			}
			return err
		})
		require.Eventually(s, func() bool {
			later, err := s.engine.BeginGroup(ctx, "s", []int{1})
			if err == nil {
				later.Release()
				return false
			}
			return assert.ErrorIs(s, err, backend.ErrGroupBusy)
		}, time.Minute, 10*time.Millisecond)
		group.Release()
		require.NoError(s, whole.Wait())
	})
}

func TestBlockerNamesTheApplicationsConnection(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec(counters)
		rival := s.appTx("UPDATE counters SET n = 2 WHERE k = 1")
		session := s.begin("stream")
		var waiting errgroup.Group
		waiting.Go(func() error {
			_, err := session.ExecContext(s.Context(), "SET innodb_lock_wait_timeout = 60; UPDATE counters SET n = 1 WHERE k = 1")
			return err
		})
		want := "connection " + s.ask(rival, "SELECT connection_id()") + " (user 'mergeq')"
		otherServer := openEngine(s.T, s.url)
		assert.EventuallyWithT(s, func(t *assert.CollectT) {
			blocker, err := otherServer.Blocker(s.Context(), "stream")
			assert.NoError(t, err)
			assert.Equal(t, want, blocker)
		}, 30*time.Second, 200*time.Millisecond) // MariaDB refreshes its list of locks only after 100 ms without a reader.
		require.NoError(s, rival.Rollback())
		require.NoError(s, waiting.Wait())
	})
}

func TestCleaningUpDoesNotWaitForOtherStreams(t *testing.T) {
	onEachSite(t, func(s *site) {
		insert := func(stream string, number int) string {
			return strings.NewReplacer("@", "'"+stream+"'", "#", strconv.Itoa(number)).Replace(`
				INSERT INTO _mergeq_rejects VALUES (@, #, '', 0, 0, 0, now(), '', '', '');
				INSERT INTO _mergeq_settled_rejects VALUES (@, #, '', 0, 0, 0, now(), '', '', '');
				INSERT INTO _mergeq_memos VALUES (concat(@, #), @, # DIV 2, '', ''); INSERT INTO _mergeq_history VALUES (@, '', #, 0, '');
				INSERT INTO _mergeq_dedup_runs VALUES (@, #, 0, 0, 0, 0, 0, 0); INSERT INTO _mergeq_dedup_pages VALUES (@, #, 0, '');
				INSERT INTO _mergeq_partition_checkpoints VALUES (@, #, '')`)
		}
		for number := 1; number <= 5; number++ {
			s.exec(insert("b", number))
		}
		// Each delete below that is rolled back lowers the server's count of rows, so it also plans for tiny tables.
		s.appTx(insert("a", 1) + ";" + insert("c", 1))
		d := s.engine.Dialect()
		rejects := func(first, last int64) backend.Statement {
			return d.DeleteRejects(backend.RejectFilter{Stream: "b", Range: &backend.RejectRange{First: first, Last: last}})
		}
		runs := d.DeleteDedupRuns("b", []int64{4, 5, 6})
		for _, test := range []struct {
			backend.Statement
			deleted int64
		}{
			{rejects(0, math.MaxInt64), 5}, {rejects(2, 4), 3}, {rejects(4, 5), 2}, {rejects(5, 5), 1}, {rejects(6, 9), 0},
			{d.DeleteRejects(backend.RejectFilter{Stream: "b", IDs: []int64{4, 5, 6}}), 2},
			// The entries' times are 0, 1, 1, 2 and 2.
			{d.DeleteOldDedupEntries("b", 9, 10), 5}, {d.DeleteOldDedupEntries("b", 9, 4), 4},
			{d.DeleteOldDedupEntries("b", 2, 10), 3}, {d.DeleteOldDedupEntries("b", 0, 10), 0},
			{d.DeleteOldSettled("b", backend.Origin{Offset: 1}, 10), 5},
			{runs[0], 2}, {runs[1], 2}, {d.DeleteDedupPages("b", 5, 0), 1}, {d.DeletePartitions("b", 2), 4},
			{d.Erase(backend.Rejects, "b", 10), 5}, {d.Erase(backend.DedupEntries, "b", 10), 5}, {d.Erase(backend.History, "b", 10), 5},
			{d.EraseTable(backend.Rejects, "b", "", 10), 5}, {d.EraseTable(backend.DedupEntries, "b", "", 10), 5},
		} {
			session := s.begin("b")
			result, err := session.ExecContext(s.Context(), test.SQL, test.Args...)
			if assert.NoError(s, err, "%s %v", test.SQL, test.Args) {
				deleted, err := result.RowsAffected()
				require.NoError(s, err)
				assert.Equal(s, test.deleted, deleted, "%s %v", test.SQL, test.Args)
			}
			session.Release()
		}
	})
}

func TestMoreRowsThanAPageAreDeletedAtOnce(t *testing.T) {
	testenv.Slow(t)
	onEachSite(t, func(s *site) {
		// The list of their IDs is larger than MariaDB's own group_concat_max_len.
		const entries = 200 * 200
		s.exec(`INSERT INTO _mergeq_memos WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
			SELECT concat(a.i, ' ', b.i), 'b', 0, '', '' FROM n a, n b`)
		expire := s.engine.Dialect().DeleteOldDedupEntries("b", 1, entries)
		session := s.begin("b")
		_, err := session.ExecContext(s.Context(), expire.SQL, expire.Args...)
		require.NoError(s, err)
		require.Equal(s, "0", s.ask(session, "SELECT count(*) FROM _mergeq_memos"))
	})
}

// cutAtCommit returns the URL of a proxy that, once armed, hangs up on the client that sends COMMIT.
// With deliver, the server gets that statement and answers it first.
func (s *site) cutAtCommit(armed *atomic.Bool, deliver bool) string {
	parsed, err := url.Parse(s.url)
	require.NoError(s, err)
	target := parsed.Host
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, listener.Close()) })
	relay := func(client net.Conn) {
		defer client.Close() //nolint:errcheck // It is being cut.
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer server.Close() //nolint:errcheck // It is being cut.
		var committing atomic.Bool
		go func() {
			copyUntil(client, server, func([]byte) bool { return committing.Load() })
			_ = client.Close()
		}()
		copyUntil(server, client, func(sent []byte) bool {
			committing.Store(armed.Load() && bytes.HasSuffix(sent, []byte("COMMIT")))
			return committing.Load() && !deliver
		})
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	parsed.Host = listener.Addr().String()
	parsed.RawQuery = "ssl-mode=DISABLED"
	return parsed.String()
}

func copyUntil(to io.Writer, from io.Reader, stop func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || stop(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func TestACutAroundCommitIsAnUnknownOutcome(t *testing.T) {
	onEachSite(t, func(s *site) {
		for stream, delivered := range map[string]bool{"before": false, "after": true} {
			var armed atomic.Bool
			db := database.New(openEngine(s.T, s.cutAtCommit(&armed, delivered)))
			tx, err := db.Begin(s.Context(), stream)
			require.NoError(s, err)
			armed.Store(true)
			require.ErrorIs(s, tx.Commit(s.Context()), database.ErrCommitUnknown)
			tx.Release()

			tx, err = db.Begin(s.Context(), stream)
			require.NoError(s, err)
			assert.Equal(s, delivered, tx.Checkpoint.Serial == 1, stream)
			tx.Release()
		}
	})
}

func TestAnArgumentThatAlmostFillsAPacketIsSent(t *testing.T) {
	s := newSite(t, harness.FlavorMariaDB, testenv.MariaDB(t)) // The fault would be the driver's, and this server's packet is the smaller.
	s.exec("CREATE TABLE docs (body longtext, note text)")
	packet, err := strconv.Atoi(s.ask(s.app, "SELECT @@max_allowed_packet"))
	require.NoError(t, err)
	session := s.begin("stream")
	_, err = session.ExecContext(t.Context(), "INSERT INTO docs VALUES (?, '"+strings.Repeat("n", 200)+"')", strings.Repeat("x", packet-100))
	require.NoError(t, err)
	require.Equal(t, strconv.Itoa(packet-100), s.ask(session, "SELECT length(body) FROM docs"))
}
