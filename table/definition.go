// Package table holds what a table is: its definition, its typed values and keys,
// and the decoding of writes to it.
package table

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Limits on definitions.
const (
	MaxColumns    = 1000
	MaxPartitions = 256
)

// An Op is what a write does to its row.
type Op string

// The operations.
const (
	Merge  Op = "merge"
	Update Op = "update"
	Insert Op = "insert"
	Set    Op = "set"
	Delete Op = "delete"
)

var ops = []Op{Merge, Update, Insert, Set, Delete}

// AllowedOps returns the operations that a table with a key, or without one, can have.
func AllowedOps(keyed bool) []Op {
	if keyed {
		return ops
	}
	return []Op{Merge, Insert, Set}
}

// A GapPolicy is what an update does when the log has lost the stored offset.
type GapPolicy string

// The gap policies.
const (
	GapFail     GapPolicy = "fail"
	GapEarliest GapPolicy = "earliest"
	GapLatest   GapPolicy = "latest"
)

// A Mode is the way that writes take to the database.
type Mode string

// The modes.
const (
	Queued Mode = "queue"
	Direct Mode = "direct"
)

// A Definition is a table as users declare it.
type Definition struct {
	Name   string `json:"name"`
	Target string `json:"target"`
	// Key is nil to take an existing table's primary key, and empty for an append-only table.
	Key        []string           `json:"key"`
	Columns    []ColumnDefinition `json:"columns"`
	AllColumns bool               `json:"all_columns,omitzero"`
	Version    string             `json:"version,omitzero"`
	Ops        []Op               `json:"ops"`
	StreamSettings
}

// StreamSettings are the part of a definition that is about the table's queue, and not about its rows.
type StreamSettings struct {
	Partitions  int         `json:"partitions"`
	AutoUpdate  *AutoUpdate `json:"auto_update,omitzero"`
	MaxDepth    int64       `json:"max_depth"`
	OnGap       GapPolicy   `json:"on_gap"`
	KeepApplied *Duration   `json:"keep_applied"`
	DedupWindow Duration    `json:"dedup_window"`
	Mode        Mode        `json:"mode"`
}

// A ColumnDefinition is a column as users declare it.
type ColumnDefinition struct {
	Name    string   `json:"name"`
	Type    Type     `json:"type"`
	Merge   RuleName `json:"merge,omitzero"`
	Version string   `json:"version,omitzero"`
	Limit   int      `json:"limit,omitzero"`
	Epoch   string   `json:"epoch,omitzero"`
}

// A DefinitionError says why a table cannot be declared as asked.
type DefinitionError struct{ Reason string }

func (e *DefinitionError) Error() string { return e.Reason }

// Unfit returns a DefinitionError.
func Unfit(format string, args ...any) error {
	return &DefinitionError{fmt.Sprintf(format, args...)}
}

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,62}$`)

// CheckName reports whether a table or namespace may have the name.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return Unfit("the name %.80q must be 1 to 63 lower-case letters, digits or underscores, and start with a letter", name)
	}
	return nil
}

// Normalize fills in the defaults that need no database, and checks the settings.
func (d *Definition) Normalize() error {
	setDefault(&d.Target, d.Name)
	setDefault(&d.Partitions, 1)
	setDefault(&d.MaxDepth, 100_000_000)
	setDefault(&d.OnGap, GapFail)
	setDefault(&d.KeepApplied, new(Duration(24*time.Hour)))
	setDefault(&d.DedupWindow, Duration(24*time.Hour))
	setDefault(&d.Mode, Queued)
	return cmp.Or(
		CheckName(d.Name),
		checkRange("partitions", int64(d.Partitions), 1, MaxPartitions),
		checkRange("max_depth", d.MaxDepth, 1, 1<<62),
		checkRange("the number of columns", int64(len(d.Columns)), 0, MaxColumns),
		oneOf("on_gap", d.OnGap, GapFail, GapEarliest, GapLatest),
		oneOf("mode", d.Mode, Queued, Direct),
		d.checkNames(),
		d.AutoUpdate.check(d.Partitions),
	)
}

func (d *Definition) checkNames() error {
	for i, c := range d.Columns {
		switch {
		case c.Name == "" || c.Name == opField || len(c.Name) > 63 || strings.ContainsRune(c.Name, 0):
			return Unfit("column %d needs a name of 1 to 63 bytes, other than %q", i+1, opField)
		case d.columnIndex(c.Name) != i:
			return Unfit("column %q is listed twice", c.Name)
		case c.Type != "" && !slices.Contains(types, c.Type):
			return oneOf(fmt.Sprintf("the type of column %q", c.Name), c.Type, types...)
		}
	}
	for i, name := range d.Key {
		if slices.Index(d.Key, name) != i {
			return Unfit("the key lists %q twice", name)
		}
	}
	for _, op := range d.Ops {
		if err := oneOf("each of ops", op, ops...); err != nil {
			return err
		}
	}
	return nil
}

// columnIndex returns the index of the named column, or None.
func (d *Definition) columnIndex(name string) int {
	return slices.IndexFunc(d.Columns, func(c ColumnDefinition) bool { return c.Name == name })
}

// Quote spells a name as an SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func setDefault[T comparable](field *T, value T) {
	if *field == *new(T) {
		*field = value
	}
}

func oneOf[T ~string](what string, value T, allowed ...T) error {
	if !slices.Contains(allowed, value) {
		return Unfit("%s must be one of %q, not %.80q", what, allowed, value)
	}
	return nil
}

func checkRange(what string, value, low, high int64) error {
	if value < low || value > high {
		return Unfit("%s must be between %d and %d, not %d", what, low, high, value)
	}
	return nil
}
