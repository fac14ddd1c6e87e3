package table

import (
	"fmt"
	"slices"
	"strings"
)

// Some rules need more than a column's value to go on: a mean needs its sum and its count. They keep that
// in the row, in a bytes column that is named after theirs. Such a state column is in Table.Open, after all
// the others, so it is loaded and stored like any. It is in no definition, no write can name it, and no read shows it.

const stateSuffix = "_state"

// StateColumns returns the state columns that a definition needs. It leaves out those that Bind will refuse by name.
func (s RuleSet) StateColumns(d *Definition) []ColumnDefinition {
	var states []ColumnDefinition
	for _, c := range d.Columns {
		rule, _ := s.find(c.Merge)
		if rule.KeepsState && d.stateNameProblem(c.Name) == "" {
			states = append(states, ColumnDefinition{Name: c.Name + stateSuffix, Type: Bytes})
		}
	}
	return states
}

// WithStateColumns returns a copy of a definition that lists its state columns too. It says
// what the database must have, and cannot be bound.
func (s RuleSet) WithStateColumns(d *Definition) *Definition {
	whole := *d
	whole.Columns = slices.Concat(d.Columns, s.StateColumns(d))
	return &whole
}

// Declared returns the open columns without the state columns. Its indexes are those of Open and of Columns.
func (t *Table) Declared() []Column { return t.Open[:len(t.Columns)] }

// isStateColumn reports whether a name is that of a listed column's state.
func (t *Table) isStateColumn(name string) bool {
	owner, hasSuffix := strings.CutSuffix(name, stateSuffix)
	if !hasSuffix || t.columnIndex(owner) == None {
		return false
	}
	rule, _ := t.rules.find(t.Columns[t.columnIndex(owner)].Merge)
	return rule.KeepsState
}

// bindStates opens a state column for each column whose rule keeps one.
func (t *Table) bindStates() error {
	for i := range t.Columns {
		owner := &t.Open[i]
		if !owner.Rule.KeepsState {
			continue
		}
		field := t.Shape.Field(owner.Name + stateSuffix)
		if problem := t.stateProblem(owner.Name, field); problem != "" {
			return Unfit("column %q keeps the state of %q in a column %q, %s", owner.Name, owner.Rule.Name, owner.Name+stateSuffix, problem)
		}
		owner.StateColumn = len(t.Open)
		t.Open = append(t.Open, Column{Field: *field, Rule: Rule{NeedsStored: true}, Guard: None, Initial: NullValue, IsState: true})
	}
	return nil
}

// stateProblem says why a field, which may be nil, cannot hold a column's state, or returns "".
func (t *Table) stateProblem(owner string, field *Field) string {
	if problem := t.stateNameProblem(owner); problem != "" {
		return problem
	}
	switch {
	case field == nil:
		return fmt.Sprintf("which %s lacks: add it in the database, as a column of bytes", t.Shape.QuotedName)
	case field.Type != Bytes:
		return fmt.Sprintf("which is of type %s: make it a column of bytes", field.SQL)
	case field.NotNull || field.Default != "" || field.Generated:
		return "which must start as null: drop its NOT NULL, default or expression"
	}
	return ""
}

func (d *Definition) stateNameProblem(owner string) string {
	switch name := owner + stateSuffix; {
	case len(name) > maxNameBytes:
		return fmt.Sprintf("whose name is too long: shorten the column's to %d bytes", maxNameBytes-len(stateSuffix))
	case d.columnIndex(name) != None:
		return "which only mergeq may write: leave it out of the definition"
	}
	return ""
}
