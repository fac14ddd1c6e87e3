// Package baseline is what one would write without mergeq: handlers and a COPY
// that put the plain workload straight into PostgreSQL, a statement that rolls up events (events.go), and
// counters in Redis (redis.go). Insert stands in for the COPY on MySQL and MariaDB.
package baseline

import (
	"context"
	"database/sql"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const upsert = `
INSERT INTO page_stats AS stored (page, views, bytes, last_seen, referrer) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (page) DO UPDATE SET
	views = stored.views + excluded.views,
	bytes = stored.bytes + excluded.bytes,
	last_seen = greatest(stored.last_seen, excluded.last_seen),
	referrer = excluded.referrer`

// A Write is one line of the plain workload.
type Write struct {
	Page     string    `json:"page"`
	Views    int64     `json:"views"`
	Bytes    int64     `json:"bytes"`
	LastSeen time.Time `json:"last_seen"`
	Referrer string    `json:"referrer"`
}

func (w Write) values() []any { return []any{w.Page, w.Views, w.Bytes, w.LastSeen, w.Referrer} }

// Decode reads NDJSON.
func Decode(body io.Reader) ([]Write, error) {
	var writes []Write
	for decoder := json.NewDecoder(body); decoder.More(); {
		var write Write
		if err := decoder.Decode(&write); err != nil {
			return nil, err
		}
		writes = append(writes, write)
	}
	return writes, nil
}

// Handler serves /empty/{table}/writes, which only reads the body, and
// /upsert/{table}/writes, which commits it.
func Handler(pool *pgxpool.Pool) http.Handler {
	router := chi.NewRouter()
	router.Get("/readyz", handle(func(r *http.Request) error { return pool.Ping(r.Context()) }))
	router.Post("/empty/{table}/writes", handle(func(r *http.Request) error {
		_, err := io.Copy(io.Discard, r.Body)
		return err
	}))
	router.Post("/upsert/{table}/writes", handle(func(r *http.Request) error {
		writes, err := Decode(r.Body)
		if err != nil {
			return err
		}
		return store(r.Context(), pool, writes)
	}))
	return router
}

func handle(serve func(*http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

// store upserts the writes in one round trip and one transaction.
func store(ctx context.Context, pool *pgxpool.Pool, writes []Write) error {
	// Batches that lock rows in the same order cannot deadlock.
	slices.SortStableFunc(writes, func(a, b Write) int { return strings.Compare(a.Page, b.Page) })
	var batch pgx.Batch
	for _, write := range writes {
		batch.Queue(upsert, write.values()...)
	}
	return pool.SendBatch(ctx, &batch).Close()
}

// Upsert commits one write.
func Upsert(ctx context.Context, pool *pgxpool.Pool, write *Write) error {
	_, err := pool.Exec(ctx, upsert, write.values()...)
	return err
}

// Copy inserts the writes, whose keys must be new, with one binary COPY.
func Copy(ctx context.Context, conn *pgx.Conn, writes []Write) error {
	columns := []string{"page", "views", "bytes", "last_seen", "referrer"}
	rows := pgx.CopyFromSlice(len(writes), func(i int) ([]any, error) { return writes[i].values(), nil })
	_, err := conn.CopyFrom(ctx, pgx.Identifier{"page_stats"}, columns, rows)
	return err
}

// Insert stores the writes, whose keys must be new, in MySQL or MariaDB with one statement. That takes up to 13,000.
func Insert(ctx context.Context, db *sql.DB, writes []Write) error {
	var arguments []any
	for _, write := range writes {
		arguments = append(arguments, write.values()...)
	}
	rows := strings.Join(slices.Repeat([]string{"(?, ?, ?, ?, ?)"}, len(writes)), ", ")
	_, err := db.ExecContext(ctx, "INSERT INTO page_stats (page, views, bytes, last_seen, referrer) VALUES "+rows, arguments...)
	return err
}
