package postgres

import (
	"context"
	"errors"
	"net"
	"strconv"

	"mergeq/database/backend"

	"github.com/jackc/pgx/v5/pgconn"
)

// Name implements backend.Pairable. It asks the server, since a pooler may know the database by another name.
func (e *Engine) Name(ctx context.Context) (string, error) {
	var name string
	err := e.db.QueryRowContext(ctx, "SELECT current_database()").Scan(&name)
	return name, err
}

// Write implements backend.Pairable. The pool may hold connections from a read-only spell. Each is
// closed when it fails, so Write tries once for every idle connection and once for a new one.
func (e *Engine) Write(ctx context.Context, statement backend.Statement) (int64, error) {
	for pooled := e.db.Stats().Idle; ; pooled-- {
		count, err := e.write(ctx, statement.SQL, statement.Args)
		if code(err) != readOnly || pooled == 0 {
			return count, err
		}
	}
}

func (e *Engine) write(ctx context.Context, query string, args []any) (int64, error) {
	s, err := e.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer s.Release()
	result, err := s.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Locate returns where a URL and the PG variables lead: each host:port that may be tried,
// some perhaps twice, and the database. The host of a Unix socket is its folder.
func Locate(url string) (servers []string, database string, err error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, "", errors.New("the database URL is not valid") // The library's message may quote a password.
	}
	servers = append(servers, hostPort(config.Host, config.Port))
	for _, fallback := range config.Fallbacks {
		servers = append(servers, hostPort(fallback.Host, fallback.Port))
	}
	if config.Database == "" {
		return servers, config.User, nil
	}
	return servers, config.Database, nil
}

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
