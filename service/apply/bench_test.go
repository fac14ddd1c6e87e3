package apply

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/merger"
	"mergeq/queue"
	"mergeq/table"
)

// BenchmarkMerge times decoding and folding alone, for a million writes to hot keys.
func BenchmarkMerge(b *testing.B) {
	const writes = 1_000_000
	t, err := merger.Bind(table.Definition{AllColumns: true, Columns: []table.ColumnDefinition{
		{Name: "views", Merge: "sum"}, {Name: "bytes", Merge: "sum"}, {Name: "last_seen", Merge: "max"},
	}}, &table.Shape{PrimaryKey: []string{"page"}, Unique: [][]string{{"page"}}, Fields: []table.Field{
		{Name: "page", Type: table.Text}, {Name: "views", Type: table.Int}, {Name: "bytes", Type: table.Int},
		{Name: "last_seen", Type: table.Timestamp}, {Name: "referrer", Type: table.Text},
	}})
	require.NoError(b, err)
	r := rand.New(rand.NewPCG(1, 1))
	keys, records := rand.NewZipf(r, 1.01, 1, 99_999), make([]queue.Record, writes/1000)
	for i := range writes {
		records[i/1000].Revision = t.Router().Revision()
		value := &records[i/1000].Value
		*value = fmt.Appendf(*value, `{"page":"/pages/%x","views":%d,"bytes":%d,"last_seen":"2025-%02d-%02dT10:11:%02dZ","referrer":"%x"}`+"\n",
			uint32(keys.Uint64())*2654435761, r.IntN(10), r.IntN(100_000), 1+r.IntN(12), 1+r.IntN(28), r.IntN(60), r.Uint32())
	}
	for b.Loop() {
		result, err := Run(b.Context(), rowsOnly(nowhere{}), Job{Router: t.Router(), Source: Records(records), Budget: Budget{Bytes: 48 << 20}})
		require.NoError(b, err)
		require.EqualValues(b, writes, result.Writes-result.Rejected)
	}
}
