package stack

// This file holds all that differs between the database servers.

import (
	"context"
	"database/sql"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // The driver that reads PostgreSQL.

	"mergeq/test/harness"
	"mergeq/test/harness/proxy"
)

// An Engine is a kind of database server.
type Engine string

// The engines. The last two are also a harness.Flavor.
const (
	Postgres Engine = "postgres"
	MySQL           = Engine(harness.FlavorMySQL)
	MariaDB         = Engine(harness.FlavorMariaDB)
)

// A dialect says how to watch and interrupt one engine.
type dialect struct {
	// open connects to a URL, in a mode in which double quotes are for names.
	open func(url string) (*sql.DB, error)
	// urlSuffix turns TLS off, so that the proxy can read the protocol.
	urlSuffix string
	// shutdown ends the server in good order, without waiting for its clients to leave.
	shutdown syscall.Signal
	// markers holds, for each Marker, the messages that lead up to it. A connection is held just before the last one.
	markers map[Marker][]proxy.Step
	// stalledInserts is a query that counts the sessions that have received part of a statement and wait for the rest.
	stalledInserts string
	// lockWaiters is a query that counts the transactions that wait for another's lock.
	lockWaiters string
}

var postgresDialect = &dialect{
	open:     func(url string) (*sql.DB, error) { return sql.Open("pgx", url) },
	shutdown: syscall.SIGINT,
	markers: map[Marker][]proxy.Step{
		BeforeCommit: {proxy.Request("COMMIT\x00")},
		AfterCommit:  {proxy.Answer("COMMIT\x00")},
		InsideInsert: {proxy.Request("PGCOPY\n")},
	},
	stalledInserts: "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND wait_event = 'ClientRead' AND query LIKE 'COPY %'",
	lockWaiters:    "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'",
}

// A packet of MySQL's protocol starts with its length in three bytes, its number in the exchange, and its type.
var (
	// mysqlInsert follows such a header. It is for a user's table, since mergeq names its own without their database.
	mysqlInsert = proxy.Request("INSERT INTO `mergeq`.")
	mysqlCommit = proxy.Request("\x07\x00\x00\x00\x03COMMIT")
	// mysqlOK is the same for every statement, so only the step before it tells what it answers.
	mysqlOK = proxy.Answer("\x07\x00\x00\x01\x00")
)

var mysqlDialect = &dialect{
	open:      func(url string) (*sql.DB, error) { return harness.OpenMySQL(url, "ANSI_QUOTES") },
	urlSuffix: "?ssl-mode=DISABLED",
	shutdown:  syscall.SIGTERM,
	// The insert tells an update's commit from those of the pairing, which go on all the time.
	markers: map[Marker][]proxy.Step{
		BeforeCommit: {mysqlInsert, mysqlCommit},
		AfterCommit:  {mysqlInsert, mysqlCommit, mysqlOK},
		InsideInsert: {mysqlInsert},
	},
	// A session is "starting" from when it has read a packet's header, and its command stays Sleep until it has read
	// the whole packet. A session that is only idle has another state.
	stalledInserts: "SELECT count(*) FROM performance_schema.threads WHERE processlist_command = 'Sleep' AND processlist_state = 'starting'",
	lockWaiters:    "SELECT count(*) FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'",
}

// start runs a new server, which the caller closes.
func (e Engine) start(ctx context.Context, logPath string) (*DatabaseServer, error) {
	if e == Postgres {
		return fromPostgres(harness.StartPostgres(ctx, logPath))
	}
	// The query for stalled inserts needs the performance schema, which MariaDB leaves off by default.
	options := harness.MySQLOptions{Flags: []string{"--performance-schema=ON"}}
	return fromMySQL(harness.StartMySQL(ctx, harness.Flavor(e), logPath, options))
}

func fromPostgres(p *harness.Postgres, err error) (*DatabaseServer, error) {
	if err != nil {
		return nil, err
	}
	clone := func(ctx context.Context, logPath string) (*DatabaseServer, error) {
		return fromPostgres(p.Clone(ctx, logPath))
	}
	return &DatabaseServer{privateDatabase: p, addr: p.Addr, dialect: postgresDialect, clone: clone}, nil
}

func fromMySQL(m *harness.MySQL, err error) (*DatabaseServer, error) {
	if err != nil {
		return nil, err
	}
	clone := func(ctx context.Context, logPath string) (*DatabaseServer, error) {
		return fromMySQL(m.Clone(ctx, logPath))
	}
	return &DatabaseServer{privateDatabase: m, addr: m.Addr, dialect: mysqlDialect, clone: clone}, nil
}
