package table

import (
	"fmt"
	"slices"
	"strings"
)

// Bind resolves a normalized definition against the database's table. It returns a DefinitionError
// if the two cannot work together. A table that writes are merged into is bound by merger.Bind,
// which supplies the rules.
func Bind(d Definition, shape *Shape, rules RuleSet) (*Table, error) {
	t := &Table{Definition: d, Shape: shape, rules: rules, byName: map[string]int{}}
	t.addImpliedColumns()
	if err := t.bindColumns(); err != nil {
		return nil, err
	}
	if err := t.bindStates(); err != nil {
		return nil, err
	}
	if err := t.bindKey(); err != nil {
		return nil, err
	}
	if err := t.bindVersions(); err != nil {
		return nil, err
	}
	if err := t.bindOps(); err != nil {
		return nil, err
	}
	if err := t.bindRouter(); err != nil {
		return nil, err
	}
	return t, nil
}

// addImpliedColumns lists the columns that the definition opens without listing them: those of
// the key, and with AllColumns the rest. It leaves t.Columns a copy, which binding may change.
func (t *Table) addImpliedColumns() {
	if t.Key == nil {
		t.Key = append([]string{}, t.Shape.PrimaryKey...)
	}
	var unlistedKey []ColumnDefinition
	for _, name := range t.Key {
		if t.columnIndex(name) == None {
			unlistedKey = append(unlistedKey, ColumnDefinition{Name: name})
		}
	}
	t.Columns = slices.Concat(unlistedKey, t.Columns)

	if !t.AllColumns {
		return
	}
	for _, f := range t.Shape.Fields {
		if t.columnIndex(f.Name) == None && f.Name != opField && !t.isStateColumn(f.Name) {
			t.Columns = append(t.Columns, ColumnDefinition{Name: f.Name})
		}
	}
	// A column that the database gains later is not opened.
	t.AllColumns = false
}

func (t *Table) bindColumns() error {
	if err := checkRange("the number of columns", int64(len(t.Columns)), 0, MaxColumns); err != nil {
		return err
	}
	if len(t.Columns) == 0 {
		return Unfit(`no column is open: list some in "columns", or set "all_columns"`)
	}
	t.names = newPathTrie()
	for i := range t.Columns {
		column, err := t.bindColumn(&t.Columns[i])
		if err != nil {
			return err
		}
		t.Open = append(t.Open, column)
		t.byName[column.Name] = i
		t.names.addChild(0, column.Name)
		if column.CountsEveryWrite {
			t.CountsEveryWrite = true
		}
	}
	return nil
}

// bindColumn returns the column that d opens, and fills in d's type and rule.
func (t *Table) bindColumn(d *ColumnDefinition) (Column, error) {
	field, err := t.fieldFor(d)
	if err != nil {
		return Column{}, err
	}
	c := Column{
		Field:     field,
		Limit:     d.Limit,
		Guard:     None,
		Initial:   field.initial(),
		IsKey:     slices.Contains(t.Key, d.Name),
		IsVersion: t.isVersion(d.Name),
		epochUnit: epochUnit(d.Epoch),
	}
	if !c.IsKey {
		// Outside the key an address passes as text, because the database knows more ways to write one.
		c.Network = ""
	}

	d.Type = field.Type
	if d.Merge == "" {
		d.Merge = t.defaultRule(&c)
	}
	// An unknown name leaves the zero Rule, and is reported below.
	c.Rule, _ = t.rules.find(d.Merge)
	c.CountsEveryWrite = c.Rule.CountsWrites && d.From == ""
	if c.Initial == NullValue && c.Rule.Empty.State == Present {
		c.Initial = c.Rule.Empty
	}
	if d.Quantile != nil {
		c.Quantile = *d.Quantile
	}

	if problem := t.columnProblem(&c, d); problem != "" {
		return Column{}, Unfit("column %q %s", d.Name, problem)
	}
	if err := c.bindSource(d); err != nil {
		return Column{}, Unfit("column %q %v", d.Name, err)
	}
	return c, nil
}

// fieldFor returns the database's field for a column, with the type that the definition gives it.
func (t *Table) fieldFor(d *ColumnDefinition) (Field, error) {
	found := t.Shape.Field(d.Name)
	if found == nil {
		if i := slices.IndexFunc(t.Shape.Fields, func(f Field) bool { return strings.EqualFold(f.Name, d.Name) }); i >= 0 {
			return Field{}, Unfit("%s has no column %q: spell it %q, as the database does",
				t.Shape.QuotedName, d.Name, t.Shape.Fields[i].Name)
		}
		return Field{}, Unfit("%s has no column %q: add it in the database, or leave it out of the definition",
			t.Shape.QuotedName, d.Name)
	}
	field := *found
	if slices.Contains(field.Holds, d.Type) {
		field.Type = d.Type
		field.Opaque = false
	}
	if field.Type != Text {
		field.Folding = "" // Other values have one spelling each, whatever text they are stored as.
	}
	// An int that was widened to a decimal still takes every queued write.
	widened := d.Type == Int && field.Type == Decimal
	if d.Type != "" && d.Type != field.Type && !widened {
		return Field{}, Unfit("column %q is %s in the database, not %s: leave its type out to take the database's",
			d.Name, field.Type, d.Type)
	}
	return field, nil
}

// isVersion reports whether a column is the version of the table, or of another column.
func (t *Table) isVersion(name string) bool {
	return name == t.Version || slices.ContainsFunc(t.Columns, func(d ColumnDefinition) bool { return d.Version == name })
}

func (t *Table) defaultRule(c *Column) RuleName {
	switch {
	case c.IsKey:
		return ""
	case c.IsVersion:
		return t.rules.ForVersions
	default:
		return t.rules.Default
	}
}

// columnProblem says why a column cannot work as defined, in words that follow its name, or returns "".
func (t *Table) columnProblem(c *Column, d *ColumnDefinition) string {
	switch {
	case d.Epoch != "" && (c.epochUnit == 0 || (c.Type != Timestamp && d.Bucket == "")):
		return `cannot have that epoch: it is "s" or "ms", for a timestamp or a column with a "bucket"`
	case d.Limit != 0 && (d.Limit < 0 || !c.Rule.TakesLimit):
		limited := t.rules.listNames(func(r Rule) bool { return r.TakesLimit })
		return fmt.Sprintf("cannot have that limit: it is a positive number, for %s", limited)
	case d.Quantile != nil && !c.Rule.TakesQuantile:
		return "cannot have a quantile: that is for " + t.rules.listNames(func(r Rule) bool { return r.TakesQuantile })
	case c.Rule.TakesQuantile && (d.Quantile == nil || c.Quantile < 0 || c.Quantile > 1):
		return `needs a "quantile" between 0 and 1, such as 0.95`
	case d.Version != "" && !c.Rule.YieldsWhenLate:
		yielding := t.rules.listNames(func(r Rule) bool { return r.YieldsWhenLate })
		return fmt.Sprintf("cannot have a version: only %s ignore late writes", yielding)
	case c.IsKey:
		return keyColumnProblem(c, d)
	default:
		return t.ruleProblem(c, d.Merge)
	}
}

func keyColumnProblem(c *Column, d *ColumnDefinition) string {
	unreadable := c.Opaque && c.Network == ""
	switch {
	case d.Merge != "" || c.IsVersion:
		return "is part of the key, so it cannot have a merge rule or be a version"
	case c.isComputed():
		return "is generated by the database, so it cannot be part of the key"
	case c.Type == Float && c.Precision != 0:
		// The database rounds in binary, so what it stores for 1.14 is not equal to 1.14.
		return fmt.Sprintf("cannot be part of the key: the database does not find the numbers that it has rounded for a %s(%d,%d), "+
			"so make it a decimal(%[2]d,%[3]d)", c.SQL, c.Precision, c.Scale)
	case c.Folding == FoldUnknown && c.Collation.MakeBinary != "":
		return fmt.Sprintf("cannot be part of the key: mergeq cannot tell which texts the collation %s holds equal, so give it a binary one: %s",
			c.Collation.Name, c.Collation.MakeBinary)
	case c.Type == JSON || unreadable || c.Folding == FoldUnknown:
		return fmt.Sprintf("cannot be part of the key: mergeq cannot tell which values of this %s column are equal", c.SQL)
	}
	return ""
}

func (t *Table) ruleProblem(c *Column, name RuleName) string {
	rule, known := t.rules.find(name)
	switch {
	case !known:
		return fmt.Sprintf("has the unknown rule %.80q: the rules are %q", name, t.rules.Names())
	case len(t.Key) == 0 && name != t.rules.Default:
		return `has nothing to merge into: give the table a "key"`
	case c.Generated && name != t.rules.Default:
		return "is generated by the database, so it cannot be merged"
	case c.IsVersion && (name != t.rules.ForVersions || c.Type == Bool):
		return fmt.Sprintf("is a version: it must be a number, time or text that merges by %q", t.rules.ForVersions)
	case rule.Accepts != nil && !rule.Accepts(&c.Field):
		return fmt.Sprintf("is of type %s, which cannot merge by %q", c.SQL, name)
	}
	return ""
}

// bindKey checks that the database lets the key match at most one row.
func (t *Table) bindKey() error {
	if len(t.Key) == 0 {
		if t.Partitions > 1 {
			return Unfit("a table without a key has one partition")
		}
		return nil
	}
	for _, name := range t.Key {
		t.KeyColumns = append(t.KeyColumns, t.byName[name])
	}
	if err := t.bindCollations(); err != nil {
		return err
	}
	if t.Shape.Routed {
		return Unfit(`a trigger or rule of %s may send new rows to the tables that inherit from it, where its key is not unique: `+
			`make one of those the target, use PARTITION BY, or set "key" to []`, t.Shape.QuotedName)
	}
	if slices.ContainsFunc(t.Shape.Unique, t.isKey) {
		return nil
	}
	return t.bindPartialIndex()
}

// isKey reports whether the columns are those of the key, in any order.
func (t *Table) isKey(columns []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(columns)), slices.Sorted(slices.Values(t.Key)))
}

// bindPartialIndex sets the filter of a table whose key is unique only among some rows.
func (t *Table) bindPartialIndex() error {
	for _, index := range t.Shape.Partial {
		if !t.isKey(index.Columns) {
			continue
		}
		if t.Filter != "" && t.Filter != index.Condition {
			return Unfit("%s has several partial unique indexes on %q, so that key could match several rows: choose another key",
				t.Shape.QuotedName, t.Key)
		}
		if err := t.checkCondition(index); err != nil {
			return err
		}
		t.Filter = index.Condition
	}
	if t.Filter == "" {
		return Unfit("%s has no primary key or unique index on exactly %q, so that key could match several rows",
			t.Shape.QuotedName, t.Key)
	}
	return nil
}

// checkCondition refuses a definition whose writes could move a row out of the index. The next
// write to that key would belong to a new row, but merging would fold it into the old one.
func (t *Table) checkCondition(index PartialIndex) error {
	for _, name := range index.Reads {
		if slices.Contains(t.Key, name) {
			continue // A write never changes its row's key.
		}
		if field := t.Shape.Field(name); field != nil && field.isComputed() {
			return Unfit("the key %q is unique only where %s, and a write could change the generated column %q: choose another key",
				t.Key, index.Condition, name)
		}
		if t.Lookup(name) != nil {
			return Unfit(`the key %q is unique only where %s, so writes cannot set column %q: `+
				`list the other "columns" without it, or choose another key`, t.Key, index.Condition, name)
		}
	}
	return nil
}

// bindVersions gives each column the version that guards it: its own, or else the table's.
func (t *Table) bindVersions() error {
	t.VersionColumn = t.columnIndex(t.Version)
	if t.Version != "" && t.VersionColumn == None {
		return Unfit("the version %q must be one of the columns", t.Version)
	}
	for i, d := range t.Columns {
		c := &t.Open[i]
		switch {
		case d.Version != "":
			c.Guard = t.columnIndex(d.Version)
			if c.Guard == None {
				return Unfit("the version %q of column %q must be one of the columns", d.Version, d.Name)
			}
			t.hasColumnVersions = true
		case c.Rule.YieldsWhenLate:
			c.Guard = t.VersionColumn
		}
	}
	return nil
}

func (t *Table) bindOps() error {
	allowed := AllowedOps(len(t.Key) > 0)
	if len(t.Ops) == 0 {
		t.Ops = allowed
	}
	for _, op := range t.Ops {
		if !slices.Contains(allowed, op) {
			return Unfit("a table without a key only appends, so it cannot allow %q", op)
		}
	}
	if t.Stream != "" {
		t.Ops = t.Ops[:1:1] // No write of a shared stream can choose another.
	}
	return nil
}
