package merger

import (
	"fmt"

	"mergeq/table"
)

// A tally is an object of numbers under the sum rule.
type tally struct{ *node }

var anyNumber = table.Field{Type: table.Decimal, SQL: "a JSON number"}

// plan turns the addends into a patch of sums.
func (t tally) plan(operand string) (func(), int, error) {
	sums := parsePatch("", operand)
	for i, addend := range sums.members {
		if stored, ok := t.members[addend.name]; ok {
			sum, err := anyNumber.Add(table.S(stored.text), table.S(addend.text))
			if err != nil {
				return nil, 0, fmt.Errorf("field %.60q: %w", addend.name, err)
			}
			sums.members[i].text = sum.S
		}
	}
	return t.planPatch(sums)
}
