package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"mergeq/database/backend"
	"mergeq/table"
)

// A tableName is a table's database and its own name, both without quotes.
type tableName struct{ database, table string }

func (n tableName) String() string { return quote(n.database) + "." + quote(n.table) }

// lower returns the name as a server with lower_case_table_names compares it.
func (n tableName) lower() tableName {
	return tableName{database: strings.ToLower(n.database), table: strings.ToLower(n.table)}
}

const (
	// quotedPart matches what quote returns.
	quotedPart = "`(?:[^`]|``)+`"
	// namePart also takes double quotes, so that one definition serves every kind of database.
	namePart = `([\pL\d_$]+|` + quotedPart + `|"(?:[^"]|"")+")`
	// maxIdentifier is the most characters in the name of a database or a table.
	maxIdentifier = 64
)

var dottedName = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// systemDatabases belong to the server.
var systemDatabases = []string{"information_schema", "mysql", "performance_schema", "sys"}

// parseName reads a table's name as SQL spells it. It leaves the database empty if the name has none.
func parseName(name string) (tableName, bool) {
	match := dottedName.FindStringSubmatch(name)
	if match == nil {
		return tableName{}, false
	}
	n := tableName{database: unquoteName(match[1]), table: unquoteName(match[2])}
	return n, isIdentifier(n.database) && isIdentifier(n.table)
}

// nameOf returns the name of a table that this engine has described.
func nameOf(shape *table.Shape) tableName {
	name, _ := parseName(shape.QuotedName)
	return name
}

func unquoteName(part string) string {
	if part == "" || (part[0] != '`' && part[0] != '"') {
		return part
	}
	mark := part[:1]
	return strings.ReplaceAll(part[1:len(part)-1], mark+mark, mark)
}

// isIdentifier reports whether the server, which keeps names in utf8mb3, can have a name.
func isIdentifier(name string) bool {
	forbidden := func(r rune) bool { return r == 0 || r > maxUTF8MB3 }
	return utf8.RuneCountInString(name) <= maxIdentifier && !strings.HasSuffix(name, " ") && !strings.ContainsFunc(name, forbidden)
}

// resolve returns the table that a target means.
func (s *session) resolve(ctx context.Context, target string) (tableName, error) {
	name, ok := parseName(target)
	if !ok {
		return tableName{}, table.Unfit(
			"the target %.200q is not a table's name as SQL spells it, such as sales.orders or `Order Lines`", target)
	}
	if name.database == "" {
		name.database = s.engine.database
	}
	folded := name.lower()
	isOwn := strings.EqualFold(name.database, s.engine.database) && strings.HasPrefix(folded.table, s.engine.dialect.prefix)
	if isOwn || slices.Contains(systemDatabases, folded.database) {
		return tableName{}, table.Unfit("names like %s belong to mergeq or to the database, and cannot be a target", name)
	}
	return s.canonical(ctx, name)
}

// canonical returns the one spelling of all those that the server takes for the same table.
func (s *session) canonical(ctx context.Context, name tableName) (tableName, error) {
	if name == name.lower() {
		return name, nil
	}
	ignoresCase, err := backend.ScanValue[bool](s.QueryRowContext(ctx, "SELECT @@lower_case_table_names <> 0"))
	if ignoresCase {
		return name.lower(), nil
	}
	return name, classify(err)
}

// QuotedName implements backend.Schema.
func (s *session) QuotedName(ctx context.Context, target string) (string, error) {
	name, err := s.resolve(ctx, target)
	if err != nil {
		return "", err
	}
	return name.String(), nil
}

func (d *dialect) IsNamed(shape *table.Shape, name string) bool { return nameOf(shape).table == name }
