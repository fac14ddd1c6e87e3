package merger

import (
	"unsafe"

	"mergeq/table"
)

// appendRule keeps all the items of the arrays that are written, or with a limit the newest of
// them. It takes a JSON column or a database array.
var appendRule = &rule{
	Rule: table.Rule{
		Name:        "append",
		NeedsStored: true,
		CountsTwice: true,
		TakesLimit:  true,
		Accepts:     func(f *table.Field) bool { return f.Type == table.JSON },
		CheckJSON:   checkArray,
	},
	newDocument: func(c *table.Column, stored string) document { return newList(stored, c.Limit) },
}

// A list is the document of the append rule.
type list struct {
	// text holds the items from start on. Those before it have been dropped for the limit.
	text  itemText
	start int
	count int
	// limit is the most items that the list keeps, or 0 for all.
	limit int
}

func newList(stored string, limit int) *list {
	l := &list{limit: limit}
	if stored != "null" {
		l.text, l.count = readItems(stored)
	}
	return l
}

func (l *list) items() itemText { return l.text[l.start:] }

func (l *list) plan(operand string) (func(), int, error) {
	added, addedCount := readItems(operand)
	count := l.count + addedCount
	droppedBytes := 0
	if l.limit > 0 && count > l.limit {
		// The oldest items go: first those of the list, and then, if the write alone passes the limit, its own.
		excess := count - l.limit
		droppedBytes = l.items().skip(min(excess, l.count))
		added = added[added.skip(max(excess-l.count, 0)):]
		count = l.limit
	}
	apply := func() {
		l.drop(droppedBytes)
		l.text = append(l.text, added...)
		l.count = count
	}
	return apply, enclosedSize(len(l.items()) - droppedBytes + len(added)), nil
}

// drop removes so many bytes of items from the front. It frees their memory
// once they are half of the text, so that the copying costs little for each write.
func (l *list) drop(length int) {
	l.start += length
	if l.start > len(l.text)/2 {
		l.text = append(itemText(nil), l.items()...)
		l.start = 0
	}
}

func (l *list) size() int { return enclosedSize(len(l.items())) }

func (l *list) appendTo(out []byte) []byte { return l.items().appendTo(out) }

func (l *list) footprint() int { return int(unsafe.Sizeof(*l)) + cap(l.text) }
