package merger

import (
	"github.com/twmb/murmur3"

	"mergeq/table"
)

// distinctRule keeps the number of different values, of any JSON type. Its sketch is in hyperloglog.go.
var distinctRule = &rule{
	Rule: table.Rule{
		Name:          "distinct",
		NeedsStored:   true,
		KeepsState:    true,
		TakesAnyValue: true,
		Empty:         table.N(0),
		// An estimate cannot be refused as a sum can, so the column must have room for a large one.
		Accepts:  func(f *table.Field) bool { return f.Type == table.Int && (f.Bits == 0 || f.Bits >= 32) },
		Read:     readDistinct,
		Commutes: alwaysCommutes,
	},
	openSketch: openHyperLogLog,
}

// readDistinct returns the hash of a value's text, which is what hll_hash_text gives in SQL. A string's text has
// no quotes, and any other value's is the same for all its spellings. So 7, 7.0 and "7" are one value.
func readDistinct(_ *table.Column, raw string) (table.Value, error) {
	text := table.Unquote(raw)
	if raw[0] != '"' {
		compact, err := table.CompactJSON(raw)
		if err != nil {
			return table.Value{}, err
		}
		text = jsonIdentity(compact)
	}
	hash, _ := murmur3.StringSum128(text)
	return table.N(int64(hash)), nil
}
