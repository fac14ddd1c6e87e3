package mysql

import (
	"strings"

	"mergeq/database/backend"
)

// dialect implements backend.Dialect, whose comments say what each statement does.
type dialect struct {
	backend.TableSQL // Until the methods exist.
	// prefix starts the name of each of mergeq's own tables.
	prefix string
}

// ownName returns the name of one of mergeq's own tables, without quotes. They are in the URL's database.
func (d *dialect) ownName(name string) string { return d.prefix + name }

// quote returns a name as an SQL identifier.
func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
