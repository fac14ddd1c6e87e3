package table

// Some collations ignore accents, expand "ß" to "ss", or follow a language's rules. Go cannot reproduce those, so the
// canonical form of such a key comes from the database. A decoder does no I/O, and gives the write a provisional key.
// CollateKeys must replace that before it is compared or stored. Most keys are printable ASCII, for which
// the provisional key is final, and they cost no call.
//
// A write gets its partition when it is queued, which must work without the database. So such a key has one partition.

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A Collation is a database's rules for comparing the texts of a column.
type Collation struct {
	Name string `json:"name"`
	// FoldsASCII is set if two texts of printable ASCII are equal exactly when they differ only in
	// case, and with IgnoresTrailingSpaces in those. Such a text's collation key is its lower case, without them.
	FoldsASCII            bool `json:"folds_ascii,omitzero"`
	IgnoresTrailingSpaces bool `json:"ignores_trailing_spaces,omitzero"`
	// MakeBinary is the statement that gives the column a binary collation, to show to the user.
	MakeBinary string `json:"make_binary,omitzero"`
}

// A CollateFunc returns the collation key of each text. Two keys are equal exactly when the named collation holds
// their texts equal. A key has no zero byte, and follows Collation.FoldsASCII. Keys are stored, so they never change.
type CollateFunc func(ctx context.Context, collation string, texts []string) ([]string, error)

// canFold reports whether a text's collation key is known without the database.
func (c *Collation) canFold(text string) bool {
	if !c.FoldsASCII {
		return false
	}
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// fold returns a text's collation key, or the text itself if only the database knows that.
func (c *Collation) fold(text string) string {
	if !c.canFold(text) {
		return text
	}
	if c.IgnoresTrailingSpaces {
		text = strings.TrimRight(text, " ")
	}
	return strings.ToLower(text)
}

// bindCollations finds the key's collated columns, and checks that the table's own stream keeps their rows in order.
func (t *Table) bindCollations() error {
	for _, column := range t.KeyColumns {
		c := &t.Open[column]
		if c.Folding != FoldCollated {
			continue
		}
		if t.Partitions > 1 {
			return c.cannotPartition(t, `declare a table with one partition`)
		}
		t.collatedColumns = append(t.collatedColumns, column)
	}
	return nil
}

// cannotPartition returns the error for choosing partitions by a collated column of t. cure is what the definition could do.
func (c *Column) cannotPartition(t *Table, cure string) error {
	return Unfit("column %q of %s has the collation %s, under which only the database knows which spellings are one row, "+
		"so writes to a row could go to different partitions and lose their order: %s, or give the column a binary collation: %s",
		c.Name, t.Shape.QuotedName, c.Collation.Name, cure, c.Collation.MakeBinary)
}

// TopicWarnings has a warning if the table's rows depend on an order that someone else's topic is unlikely to keep.
// It is no refusal, since only the producers know how they spell and partition keys. Such a topic's partitions
// are applied in one transaction at a time, so all the spellings still meet in one row.
func (t *Table) TopicWarnings() []string {
	if !t.HasCollatedKey() || !t.OrderMatters() {
		return nil
	}
	c := &t.Open[t.collatedColumns[0]]
	const format = `column %q has the collation %s, under which different spellings are one row, and writes keep their order only ` +
		`within a partition: have the topic's producers send all spellings of a key to one partition, or give the column a binary collation: %s`
	return []string{fmt.Sprintf(format, c.Name, c.Collation.Name, c.Collation.MakeBinary)}
}

// HasCollatedKey reports whether any of the table's keys can need the database for its canonical form.
func (t *Table) HasCollatedKey() bool { return len(t.collatedColumns) > 0 }

// NeedsCollating reports whether a decoder gives a write only a provisional key. The write must have its whole key.
func (t *Table) NeedsCollating(w *Write) bool {
	return slices.ContainsFunc(t.collatedColumns, func(column int) bool {
		return !t.Open[column].Collation.canFold(w.Value(column).S)
	})
}

// CollateKeys gives writes their canonical keys, and leaves their cells as they were spelled. Each must have its whole key.
// It calls collate at most once for each column, and asks about a text only once.
func (t *Table) CollateKeys(ctx context.Context, collate CollateFunc, writes []*Write) error {
	keysOf := make(map[int]map[string]string, len(t.collatedColumns))
	for _, column := range t.collatedColumns {
		keys, err := t.collateColumn(ctx, collate, column, writes)
		if err != nil {
			return err
		}
		keysOf[column] = keys
	}

	var key []byte
	for _, w := range writes {
		key = key[:0]
		for _, column := range t.KeyColumns {
			value := w.Value(column)
			if collated, ok := keysOf[column][value.S]; ok {
				key = append(append(key, collated...), 0)
			} else {
				key = t.Open[column].appendKey(key, value)
			}
		}
		w.Key = string(key)
	}
	return nil
}

// collateColumn returns, by text, the collation keys of those of a column's values that need the database.
func (t *Table) collateColumn(ctx context.Context, collate CollateFunc, column int, writes []*Write) (map[string]string, error) {
	collation := &t.Open[column].Collation
	keys := map[string]string{}
	var texts []string
	for _, w := range writes {
		text := w.Value(column).S
		if _, listed := keys[text]; !listed && !collation.canFold(text) {
			keys[text] = ""
			texts = append(texts, text)
		}
	}
	if len(texts) == 0 {
		return keys, nil
	}
	answers, err := collate(ctx, collation.Name, texts)
	if err != nil {
		return nil, err
	}
	for i, text := range texts {
		keys[text] = answers[i]
	}
	return keys, nil
}

// CollateKey returns the canonical key of a row, such as ParseKey returns. It works for any table.
func (t *Table) CollateKey(ctx context.Context, collate CollateFunc, row Row) (string, error) {
	w := t.keyWriteOf(row)
	if !t.NeedsCollating(&w) {
		return w.Key, nil
	}
	if err := t.CollateKeys(ctx, collate, []*Write{&w}); err != nil {
		return "", err
	}
	return w.Key, nil
}
