package merger

import (
	"errors"
	"fmt"
	"strings"

	"mergeq/table"
)

// sumRule keeps the total of a number. In a JSON column it takes objects of numbers, and keeps
// the total of each member. A sum that the column cannot hold rejects the write.
var sumRule = &rule{
	Rule: table.Rule{
		Name:        "sum",
		NeedsStored: true,
		CountsTwice: true,
		Adds:        true,
		Accepts:     func(f *table.Field) bool { return f.IsNumber() || f.IsFreeJSON() },
		CheckJSON:   checkTally,
		Commutes:    sumCommutes,
	},
	fold:        foldSum,
	newDocument: func(_ *table.Column, stored string) document { return tally{newObject(stored)} },
}

func foldSum(c *table.Column, stored, written table.Value) (table.Value, bool, error) {
	sum, err := c.Add(stored, written)
	return sum, true, err
}

// sumCommutes is false for floats, which are rounded after each addition, and for
// a default other than zero, which a row's first write replaces instead of adding to.
func sumCommutes(c *table.Column) bool {
	startsAtZero := c.Initial == table.NullValue || c.Initial == table.N(0)
	return c.Type != table.Float && startsAtZero
}

var errNotTally = errors.New("is not an object of numbers")

func checkTally(value string) error {
	if !isObject(value) {
		return errNotTally
	}
	for _, member := range table.Members(value) {
		if !table.IsJSONNumber(member) {
			return errNotTally
		}
	}
	return nil
}

// A tally is the document of the sum rule: an object whose members are all numbers.
type tally struct{ *object }

// anyNumber adds the members of a tally exactly, with no limit but table.MaxDigits.
var anyNumber = table.Field{Type: table.Decimal, SQL: "a JSON number"}

// plan turns an object of addends into a patch that sets each of those members to its sum.
func (t tally) plan(addends string) (func(), int, error) {
	var sums strings.Builder
	sums.Grow(len(addends) + 16)
	sums.WriteByte('{')
	for rest := inside(addends); rest != ""; {
		var name, addend string
		name, addend, rest = cutMember(rest)
		sum, err := t.sum(name, addend)
		if err != nil {
			return nil, 0, fmt.Errorf("field %.60q: %w", table.Unquote(name), err)
		}
		sums.WriteString(name)
		sums.WriteByte(':')
		sums.WriteString(sum)
		if rest != "" {
			sums.WriteByte(',')
		}
	}
	sums.WriteByte('}')
	return t.object.plan(sums.String())
}

// sum returns the member with a quoted name plus the addend. A missing member counts as zero.
func (t tally) sum(name, addend string) (string, error) {
	id := t.find(t.root, name)
	if id == noMember {
		return addend, nil
	}
	sum, err := anyNumber.Add(table.S(string(t.leafValue(id, name))), table.S(addend))
	return sum.S, err
}
