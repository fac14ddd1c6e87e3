package embedded

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

// A change that breaks this test needs a new formatVersion.
func TestStoredFormat(t *testing.T) {
	var b batch
	b.add(&queue.Record{Value: []byte("{}"), IdempotencyKey: "k", Digest: "d"})
	b.add(&queue.Record{Value: []byte("1")})
	b.seal((&partition{id: 3}).position(5), 7)

	assert.EqualValues(t, 0x3000_0000_0005, b.position)
	assert.Equal(t, "027b7d016b0164"+"01310000", hex.EncodeToString(b.records))
	assert.EqualValues(t, 0x4fbb3f5f, b.checksum)
}

func TestCorruptionIsAnError(t *testing.T) {
	const second = ` WHERE position = 1 << 44 | 1`
	for _, statement := range []string{
		`UPDATE batches SET records = x'0158000001630000'` + second,
		`UPDATE batches SET records = x''` + second,
		`UPDATE batches SET count = 1` + second,
		`UPDATE batches SET time = 0` + second,
		`UPDATE batches SET position = position + 1` + second,
		`DELETE FROM batches` + second,
	} {
		t.Run(statement, func(t *testing.T) {
			f := newFixture(t)
			f.fill("a")
			f.pack("b", "c")
			f.fill("d")
			at := f.read(1, 2)[0].Time
			f.tamper(statement)

			records, err := f.tryRead(0, 4)
			require.ErrorIs(t, err, errCorrupt)
			assert.LessOrEqual(t, len(records), 1, "nothing past the damage is visited")
			_, err = f.OffsetAt(t.Context(), name, 0, at)
			require.ErrorIs(t, err, errCorrupt)
			assert.Equal(t, []string{"d"}, f.values(3, 4), "the rest can still be reached")
		})
	}
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte("\x02{}\x01k\x01d\x011\x00\x00"), uint8(2))
	f.Add([]byte("\x05ab"), uint8(1))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, count uint8) {
		records, err := decode(batch{count: int64(count), records: data})
		if err != nil {
			require.ErrorIs(t, err, errCorrupt)
			return
		}
		require.Len(t, records, int(count))

		var again batch
		for i := range records {
			again.add(&records[i])
		}
		decoded, err := decode(again)
		require.NoError(t, err)
		require.Equal(t, records, decoded)
	})
}

func decode(b batch) (records []queue.Record, err error) {
	err = b.each(queue.Span{To: b.count}, func(r queue.Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}
