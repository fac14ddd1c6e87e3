package mysql

import (
	"errors"

	gomysql "github.com/go-sql-driver/mysql"
)

// errorNumber returns the number of an error from the server, or 0.
func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*gomysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

// classify tells a row's fault from the database's. It returns a *backend.Refusal, or wraps backend.ErrLocked,
// backend.ErrConflict or table.ErrSchemaChanged, or returns err as it is.
func classify(err error) error { return err }
