package mysql

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"mergeq/database/backend"
	"mergeq/table"
)

// A foreignKey is one from a child table to a parent.
type foreignKey struct {
	child, parent tableName
	// onDelete and onUpdate are set if such a change of a parent row deletes or changes its children.
	onDelete, onUpdate bool
}

const selectForeignKeys = `
	SELECT constraint_schema, table_name, unique_constraint_schema, referenced_table_name,
		delete_rule NOT IN ('RESTRICT', 'NO ACTION'), update_rule NOT IN ('RESTRICT', 'NO ACTION')
	FROM information_schema.referential_constraints WHERE `

// foreignKeys returns those that meet a condition. MariaDB opens every table that the condition does not rule out by its name.
func (s *session) foreignKeys(ctx context.Context, condition string, args ...any) ([]foreignKey, error) {
	scan := func(row backend.Scanner) (foreignKey, error) {
		var k foreignKey
		err := row.Scan(&k.child.database, &k.child.table, &k.parent.database, &k.parent.table, &k.onDelete, &k.onUpdate)
		return k, err
	}
	keys, err := backend.Collect(ctx, s, scan, selectForeignKeys+condition, args...)
	if err != nil {
		return nil, classify(err)
	}
	for i, key := range keys {
		keys[i].child, err = s.canonical(ctx, key.child)
		if err != nil {
			return nil, err
		}
		keys[i].parent, err = s.canonical(ctx, key.parent)
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func (s *session) keysFrom(ctx context.Context, child tableName) ([]foreignKey, error) {
	return s.foreignKeys(ctx, "constraint_schema = ? AND table_name = ?", child.database, child.table)
}

// Links implements backend.Dependencies.
func (s *session) Links(ctx context.Context, shape *table.Shape) ([]backend.Link, error) {
	name := nameOf(shape)
	from, err := s.keysFrom(ctx, name)
	if err != nil {
		return nil, err
	}
	to, err := s.foreignKeys(ctx, "unique_constraint_schema = ? AND referenced_table_name = ?", name.database, name.table)
	if err != nil {
		return nil, err
	}
	var links []backend.Link
	for _, key := range slices.Concat(from, to) {
		link := backend.Link{Child: key.child.String(), Parent: key.parent.String()}
		// MariaDB's information_schema compares names without regard to case.
		if (key.child == name || key.parent == name) && !slices.Contains(links, link) {
			links = append(links, link)
		}
	}
	return links, nil
}

// cascadesToItself follows the cascades of deletes backwards from a table, and reports whether they lead to it again.
func (s *session) cascadesToItself(ctx context.Context, name tableName) (bool, error) {
	reached := []tableName{name}
	for i := 0; i < len(reached); i++ {
		keys, err := s.keysFrom(ctx, reached[i])
		if err != nil {
			return false, err
		}
		for _, key := range keys {
			if key.onDelete && key.parent == name {
				return true, nil
			}
			if key.onDelete && !slices.Contains(reached, key.parent) {
				reached = append(reached, key.parent)
			}
		}
	}
	return false, nil
}

// Triggers implements backend.Dependencies. A cascade runs no trigger. A trigger runs after each row, but may not
// write to its own table, so it reaches the other rows of its statement only through a cascade from a parent.
//
// That is rare, and BetweenRows is slow, since it takes a statement for each row. So triggers that may only be hidden
// from the user count as BetweenStatements. If one does remove a row of its statement, the server refuses that: see lostRow.
func (s *session) Triggers(ctx context.Context, shape *table.Shape) (backend.TriggerTiming, error) {
	name := nameOf(shape)
	seen, err := s.seeTriggers(ctx, name)
	switch {
	case err != nil || seen == noTriggers:
		return backend.NoTriggers, err
	case seen == hiddenTriggers:
		return backend.BetweenStatements, nil
	}
	keys, err := s.keysFrom(ctx, name)
	if err != nil {
		return backend.NoTriggers, err
	}
	cascadesFromParent := func(k foreignKey) bool { return k.parent != name && (k.onDelete || k.onUpdate) }
	if slices.ContainsFunc(keys, cascadesFromParent) {
		return backend.BetweenRows, nil
	}
	return backend.BetweenStatements, nil
}

// seenTriggers is what the database user can tell about a table's triggers.
type seenTriggers int

const (
	noTriggers seenTriggers = iota
	someTriggers
	// hiddenTriggers means that there may be some: information_schema can hide them from those without the right to make them.
	hiddenTriggers
)

func (s *session) seeTriggers(ctx context.Context, name tableName) (seenTriggers, error) {
	const query = "SELECT count(*) > 0 FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ?"
	found, err := backend.ScanValue[bool](s.QueryRowContext(ctx, query, name.database, name.table))
	if err != nil || found {
		return someTriggers, classify(err)
	}
	grants, err := backend.Collect(ctx, s, backend.ScanValue[string], "SHOW GRANTS")
	if err != nil || !grantsTrigger(grants, name) {
		return hiddenTriggers, classify(err)
	}
	return noTriggers, nil
}

// grantLine matches a line of SHOW GRANTS. Its groups are the verb, the rights, the database and the table.
var grantLine = regexp.MustCompile(`^(GRANT|REVOKE) ((?:[^` + "`" + `]|` + quotedPart + `)+?) ON (\*|` + quotedPart + `)\.(\*|` + quotedPart + `) `)

var triggerRight = regexp.MustCompile(`(?:^|, )(?:TRIGGER|ALL PRIVILEGES)(?:,|$)`)

// grantsTrigger reports whether the lines of SHOW GRANTS are sure to give the TRIGGER right on a table.
func grantsTrigger(grants []string, name tableName) bool {
	// global is set by a grant of the right on *.*, and revoked by a partial revoke of that on the table's database.
	// onDatabase is set by any grant on a pattern that matches the database, and shadowed if one of those lacks the right.
	var global, revoked, onDatabase, shadowed bool
	for _, line := range grants {
		match := grantLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		verb, rights, quotedDatabase, quotedTable := match[1], match[2], match[3], match[4]
		hasRight := triggerRight.MatchString(rights)
		database := unquoteName(quotedDatabase)
		switch {
		case verb == "REVOKE":
			revoked = revoked || (hasRight && database == name.database)
		case quotedDatabase == "*":
			global = global || hasRight
		case quotedTable != "*":
			if hasRight && name == (tableName{database: database, table: unquoteName(quotedTable)}) {
				return true
			}
		case matchesPattern(database, name.database):
			// Of several patterns that match a database, the server heeds only one.
			onDatabase = true
			shadowed = shadowed || !hasRight
		}
	}
	return (global && !revoked) || (onDatabase && !shadowed)
}

// likeToRegexp translates a LIKE pattern that regexp.QuoteMeta has been applied to.
var likeToRegexp = strings.NewReplacer(`\\_`, `_`, `\\%`, `%`, `_`, `.`, `%`, `.*`)

func matchesPattern(pattern, name string) bool {
	matched, _ := regexp.MatchString("^"+likeToRegexp.Replace(regexp.QuoteMeta(pattern))+"$", name) // An error gives false.
	return matched
}

// RowsAreIndependent implements backend.GroupSession. It looks for children only in the table's own database, since MariaDB
// would open every table of the server. Others can cost a deadlock and its retry, but cannot reach this table's rows.
func (s *session) RowsAreIndependent(ctx context.Context, shape *table.Shape) (bool, error) {
	name := nameOf(shape)
	indexes, err := s.uniqueIndexes(ctx, name)
	if err != nil || len(indexes) > 1 {
		return false, classify(err)
	}
	if seen, err := s.seeTriggers(ctx, name); err != nil || seen != noTriggers {
		return false, err
	}
	keys, err := s.foreignKeys(ctx, "constraint_schema = ? AND ? IN (table_name, referenced_table_name)", name.database, name.table)
	if err != nil {
		return false, err
	}
	return len(keys) == 0, nil
}
