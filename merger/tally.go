package merger

import (
	"fmt"

	"mergeq/table"
)

// A tally is an object of numbers under the sum rule.
type tally struct{ patched }

var anyNumber = table.Field{Type: table.Decimal, SQL: "a JSON number"}

func newTally(stored string) *tally { return &tally{patched{root: parseNode(stored)}} }

// plan turns the addends into a patch of sums.
func (t *tally) plan(operand string) (func(), int, error) {
	sums := parseNode(operand)
	for name, addend := range table.Members(operand) {
		if stored, ok := t.root.members[name]; ok {
			sum, err := anyNumber.Add(table.S(stored.text), table.S(addend))
			if err != nil {
				return nil, 0, fmt.Errorf("field %.60q: %w", name, err)
			}
			sums.members[name] = node{text: sum.S}
		}
	}
	return t.planPatch(sums)
}
