// Package mysql is the engine for MySQL and MariaDB.
package mysql

import (
	"database/sql"
	"errors"
	"net/url"
	"strings"
	"sync"

	gomysql "github.com/go-sql-driver/mysql"
)

// Engine implements backend.Engine.
type Engine struct {
	db *sql.DB
	// database is the one that the URL names. It holds mergeq's own tables.
	database string
	dialect  *dialect
	// collations holds each *collation that has been probed, by name.
	collations sync.Map
}

// Open returns an engine whose own tables have names that start with _namespace_. It does not connect.
func Open(address, namespace string) (*Engine, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the database URL is not valid")
	}
	config := gomysql.NewConfig()
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.InterpolateParams = true
	config.ClientFoundRows = true
	connector, err := gomysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return &Engine{db: sql.OpenDB(connector), database: config.DBName, dialect: &dialect{prefix: "_" + namespace + "_"}}, nil
}

// Close implements backend.Engine.
func (e *Engine) Close() error { return e.db.Close() }
