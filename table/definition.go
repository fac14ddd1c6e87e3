package table

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Limits on definitions.
const (
	MaxColumns    = 1000
	MaxPartitions = 256
	// maxNameBytes is the length of PostgreSQL's longest identifier.
	maxNameBytes = 63
)

// An Op is what a write does to its row.
type Op string

// The operations.
const (
	Merge  Op = "merge"  // Merges each column by its rule, or inserts the row if it is missing.
	Update Op = "update" // Is like Merge, but does nothing if the row is missing.
	Insert Op = "insert" // Inserts the row, and does nothing if it exists.
	Set    Op = "set"    // Is like Merge, but replaces each column whatever its rule.
	Delete Op = "delete" // Deletes the row.
)

var ops = []Op{Merge, Update, Insert, Set, Delete}

// AllowedOps returns the operations that a table with a key, or without one, can have.
func AllowedOps(keyed bool) []Op {
	if keyed {
		return ops
	}
	return []Op{Merge, Insert, Set}
}

// A Definition is a table as users declare it. Normalize and then Bind fill in what it leaves out.
type Definition struct {
	Name string `json:"name"`
	// Target is the table in the database, as SQL names it. The default is Name.
	Target string `json:"target"`
	// Key is nil to take an existing table's primary key, and empty for an append-only table.
	Key     []string           `json:"key"`
	Columns []ColumnDefinition `json:"columns"`
	// AllColumns also opens the target's columns that are not listed.
	AllColumns bool `json:"all_columns,omitzero"`
	// Version names the column that every write carries, and by which a write can be late.
	Version string `json:"version,omitzero"`
	// Ops are the operations that a write may have. The first is the default.
	Ops []Op `json:"ops"`

	// Stream names the shared stream that feeds the table. It is empty for a table with a stream of its own.
	Stream string `json:"stream,omitzero"`
	// Where holds paths, each with a value or a list of values. The table gets only the writes that match them all.
	Where map[string]Literal `json:"where,omitempty"`
	// Start is the position from which a table is filled when it joins its Stream.
	Start Position `json:"start,omitzero"`
	// UnknownFields says what a table with its own stream does with a field that nothing reads. Empty means Refuse.
	UnknownFields Policy `json:"unknown_fields,omitzero"`

	// StreamSettings are zero for a table with a Stream.
	StreamSettings
}

// A ColumnDefinition is a column as users declare it.
// It is part of the hash in Revision, so a new field must have the option omitzero.
type ColumnDefinition struct {
	Name string `json:"name"`
	// Type is empty to take the database's.
	Type Type `json:"type"`
	// Merge is empty to take the default rule, and for a key column.
	Merge RuleName `json:"merge,omitzero"`
	// Version names a column that decides, in place of the table's version, whether a write to this one is late.
	Version string `json:"version,omitzero"`
	// Limit is the most items that the column keeps, for a rule that takes one.
	Limit int `json:"limit,omitzero"`
	// Epoch is "s" or "ms" if a timestamp may be written as a count of those since 1970.
	Epoch string `json:"epoch,omitzero"`

	// From is the path of the column's value in a write, or QueuedAt. Empty means the field with exactly the column's name.
	From string `json:"from,omitzero"`
	// Value is a constant that every write gives the column.
	Value Literal `json:"value,omitzero"`
	// Default stands in for a value that is absent or null.
	Default Literal `json:"default,omitzero"`
	// Required makes a write invalid if it has no value for the column.
	Required bool `json:"required,omitzero"`
	// Bucket names a period, such as "day" or "5m". The column takes the start of the one that a time is in.
	Bucket string `json:"bucket,omitzero"`
	// TimeZone is the IANA name of the zone that the buckets are in. Empty means UTC.
	TimeZone string `json:"time_zone,omitzero"`
	// CloseAfter is how long after its end a bucket takes writes. It is a pointer because zero is a choice.
	CloseAfter *Duration `json:"close_after,omitzero"`
	// AtLeast and AtMost bound a written value.
	AtLeast Literal `json:"at_least,omitzero"`
	AtMost  Literal `json:"at_most,omitzero"`
	// Quantile is between 0 and 1, for a rule that takes one. It is a pointer because zero is a choice.
	Quantile *float64 `json:"quantile,omitzero"`
}

// A DefinitionError says why a table cannot be declared as asked.
type DefinitionError struct{ Reason string }

func (e *DefinitionError) Error() string { return e.Reason }

// Unfit returns a DefinitionError.
func Unfit(format string, args ...any) error {
	return &DefinitionError{Reason: fmt.Sprintf(format, args...)}
}

var namePattern = regexp.MustCompile(`^[a-z][a-z0-9_]{0,62}$`)

// CheckName reports whether a table or namespace may have the name.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return Unfit("the name %.80q must be 1 to 63 lower-case letters, digits or underscores, and start with a letter", name)
	}
	return nil
}

// Normalize fills in the defaults that need no database, and checks all that can be checked
// without one. It returns a DefinitionError. Bind does the rest.
func (d *Definition) Normalize() error {
	if err := CheckName(d.Name); err != nil {
		return err
	}
	setDefault(&d.Target, d.Name)
	if err := d.checkColumns(); err != nil {
		return err
	}
	if err := d.normalizeStream(); err != nil {
		return err
	}
	if _, err := parseWhere(d.Where); err != nil {
		return err
	}
	for i, name := range d.Key {
		if slices.Index(d.Key, name) != i {
			return Unfit("the key lists %q twice", name)
		}
	}
	for _, op := range d.Ops {
		if err := checkOneOf("each of ops", op, ops...); err != nil {
			return err
		}
	}
	return nil
}

// normalizeStream handles the fields that depend on whether the table has a stream of its own.
func (d *Definition) normalizeStream() error {
	if d.UnknownFields != "" {
		if err := checkOneOf("unknown_fields", d.UnknownFields, Refuse, Ignore); err != nil {
			return err
		}
	}
	if d.Stream == "" {
		if d.Start != "" {
			return Unfit(`"start" is for a table that joins a "stream": leave it out, and seek to apply old writes again`)
		}
		setDefault(&d.DedupWindow, d.defaultWindow())
		return d.normalizeSettings()
	}
	if err := CheckName(d.Stream); err != nil {
		return err
	}
	if d.Stream == d.Name {
		return Unfit("streams and tables share one set of names, so the table needs another name than its stream, %q", d.Stream)
	}
	if given := d.givenSettings(); len(given) > 0 {
		return Unfit("a table that a stream feeds cannot have %q: set that on the stream %q", given, d.Stream)
	}
	if d.UnknownFields == Refuse {
		return Unfit(`a stream ignores the fields that no column reads: leave out "unknown_fields", and mark columns "required"`)
	}
	return nil
}

func (d *Definition) checkColumns() error {
	if err := checkRange("the number of columns", int64(len(d.Columns)), 0, MaxColumns); err != nil {
		return err
	}
	for i, c := range d.Columns {
		switch {
		case c.Name == "" || c.Name == opField || len(c.Name) > maxNameBytes || strings.ContainsRune(c.Name, 0):
			return Unfit("column %d needs a name of 1 to %d bytes, other than %q", i+1, maxNameBytes, opField)
		case d.columnIndex(c.Name) != i:
			return Unfit("column %q is listed twice", c.Name)
		case c.Type != "":
			if err := checkOneOf(fmt.Sprintf("the type of column %q", c.Name), c.Type, types...); err != nil {
				return err
			}
		}
		if _, err := c.parseSource(); err != nil {
			return Unfit("column %q %v", c.Name, err)
		}
	}
	return nil
}

// columnIndex returns the index of the named column, or None.
func (d *Definition) columnIndex(name string) int {
	return slices.IndexFunc(d.Columns, func(c ColumnDefinition) bool { return c.Name == name })
}

// setDefault sets a field that is still zero.
func setDefault[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

func checkOneOf[T ~string](what string, value T, allowed ...T) error {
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
