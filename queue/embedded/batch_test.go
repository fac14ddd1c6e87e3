package embedded

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/queue"
)

// A change that breaks this test needs a new formatVersion.
func TestStoredFormat(t *testing.T) {
	var b recordBatch
	b.add(&queue.Record{Value: []byte("{}"), IdempotencyKey: "k", Digest: "d", Revision: 300})
	b.add(&queue.Record{Value: []byte("1")})
	b.seal((&partition{id: 3}).position(5), 7)

	assert.EqualValues(t, 0x3000_0000_0005, b.position)
	assert.Equal(t, "8000"+"027b7d016b0164ac02"+"0131000000", hex.EncodeToString(b.records))
	assert.EqualValues(t, 0x65a6c538, b.checksum)
}

func TestFormat1IsMigratedInPlace(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.Ensure(t.Context(), "third", 1))
	f.shutDown()
	// The row is as format 1 stored it, checksum included.
	const format1 = `x'027b7d016b016401310000'`
	f.tamper(`PRAGMA user_version = 1;
		UPDATE partitions SET low = 5 WHERE id = 3;
		INSERT INTO batches VALUES (3 << 44 | 5, 2, 7, 0x4fbb3f5f, ` + format1 + `)`)

	f.start()
	var version, untouched int
	require.NoError(t, f.store.pool.QueryRowContext(t.Context(),
		`SELECT user_version, (SELECT count(*) FROM batches WHERE records = `+format1+`) FROM pragma_user_version`).Scan(&version, &untouched))
	assert.Equal(t, 2, version, "a mergeq that reads only format 1 must refuse the file")
	assert.Equal(t, 1, untouched)

	require.NoError(t, f.Append(t.Context(), "third", []queue.Record{{Value: []byte("new"), Revision: 9}}))
	f.restart()
	var records []queue.Record
	require.NoError(t, f.Read(t.Context(), "third", []queue.Span{{From: 5, To: 8}}, func(r queue.Record) error {
		r.Time = time.Time{}
		records = append(records, r)
		return nil
	}))
	assert.Equal(t, []queue.Record{
		{Offset: 5, Value: []byte("{}"), IdempotencyKey: "k", Digest: "d"},
		{Offset: 6, Value: []byte("1")},
		{Offset: 7, Value: []byte("new"), Revision: 9},
	}, records)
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
	f.Add([]byte("\x80\x00\x02{}\x01k\x01d\xac\x02"), uint8(1))
	f.Add([]byte("\x05ab"), uint8(1))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, count uint8) {
		records, err := decode(recordBatch{count: int64(count), records: data})
		if err != nil {
			require.ErrorIs(t, err, errCorrupt)
			return
		}
		require.Len(t, records, int(count))

		var again recordBatch
		for i := range records {
			again.add(&records[i])
		}
		decoded, err := decode(again)
		require.NoError(t, err)
		require.Equal(t, records, decoded)
	})
}

func decode(b recordBatch) (records []queue.Record, err error) {
	err = b.each(queue.Span{To: b.count}, func(r queue.Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}
