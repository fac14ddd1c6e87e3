package merger

import (
	"fmt"
	"strings"

	"mergeq/table"
)

// A tally is an object of numbers under the sum rule.
type tally struct{ *object }

var anyNumber = table.Field{Type: table.Decimal, SQL: "a JSON number"}

// plan turns the addends into a patch of sums.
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

func (t tally) sum(name, addend string) (string, error) {
	id := t.find(t.root, name)
	if id == noMember {
		return addend, nil
	}
	sum, err := anyNumber.Add(table.S(string(t.leafValue(id, name))), table.S(addend))
	return sum.S, err
}
