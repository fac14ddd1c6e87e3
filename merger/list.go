package merger

import (
	"slices"
	"strings"

	"mergeq/table"
)

// A list is an array under the append or union rule.
type list struct {
	column *table.Column
	items  []string
	// seen holds the identity of each item of a union.
	seen map[string]bool
	// parts is the length of the items, each with a comma.
	parts int
}

func newList(c *table.Column, stored string) *list {
	l := &list{column: c}
	if stored != "null" {
		l.items = slices.Collect(table.Items(stored))
		l.parts = partsOf(l.items)
	}
	if c.Rule == table.Union {
		l.seen = make(map[string]bool, len(l.items))
		for _, item := range l.items {
			l.seen[l.identity(item)] = true
		}
	}
	return l
}

func (l *list) plan(operand string) (func(), int, error) {
	var added []string
	var fresh map[string]bool
	for item := range table.Items(operand) {
		if l.seen != nil {
			id := l.identity(item)
			if l.seen[id] || fresh[id] {
				continue
			}
			if fresh == nil {
				fresh = map[string]bool{}
			}
			fresh[id] = true
		}
		added = append(added, item)
	}
	dropped := 0
	if limit := l.column.Limit; limit > 0 {
		added = added[max(len(added)-limit, 0):]
		dropped = max(len(l.items)+len(added)-limit, 0)
	}
	parts := l.parts + partsOf(added) - partsOf(l.items[:dropped])
	return func() {
		l.items, l.parts = l.items[dropped:], parts
		for _, item := range added {
			l.items = append(l.items, strings.Clone(item))
		}
		for id := range fresh {
			l.seen[strings.Clone(id)] = true
		}
	}, enclosed(parts), nil
}

// identity is equal for the items that a union holds equal.
func (l *list) identity(item string) string {
	switch element := l.column.Element; {
	case element == nil, element.Type == table.JSON:
		return identity(item)
	case element.Type == table.Decimal:
		return table.TrimFraction(strings.Trim(item, `"`))
	default:
		return item
	}
}

// identity is equal for compact JSON values that differ only in the order of members or in trailing zeros.
func identity(item string) string {
	switch item[0] {
	case '"':
		return item
	case '[':
		var items []string
		for inner := range table.Items(item) {
			items = append(items, identity(inner))
		}
		return "[" + strings.Join(items, ",") + "]"
	case '{':
		var members []string
		for name, value := range table.Members(item) {
			members = append(members, string(table.AppendString(nil, name))+identity(value))
		}
		slices.Sort(members)
		return "{" + strings.Join(members, ",") + "}"
	default:
		return table.TrimFraction(item)
	}
}

func (l *list) appendTo(out []byte) []byte {
	return append(append(append(out, '['), strings.Join(l.items, ",")...), ']')
}

func (l *list) footprint() int { return l.parts + (len(l.items)+len(l.seen))*partOverhead }

func partsOf(items []string) (size int) {
	for _, item := range items {
		size += len(item) + 1
	}
	return size
}
