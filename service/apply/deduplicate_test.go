package apply

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"mergeq/database"
	"mergeq/queue"
	"mergeq/service/dedup"
	"mergeq/service/dedup/deduptest"
	"mergeq/table"
	"mergeq/test/testenv"
)

func TestVerdictsOnAnIdempotencyKey(t *testing.T) {
	type sighting struct {
		partition      int
		offset, minute int64
		digest         string
		want           database.Verdict
	}
	for name, sightings := range map[string][]sighting{
		"a retry":                    {{0, 0, 0, "a", database.FirstArrival}, {0, 1, 60, "a", database.Duplicate}},
		"other writes":               {{0, 0, 0, "a", database.FirstArrival}, {0, 1, 1, "b", database.KeyReused}, {1, 0, 1, "b", database.KeyReused}, {0, 2, 2, "a", database.Duplicate}},
		"once in each partition":     {{0, 0, 0, "a", database.FirstArrival}, {1, 0, 5, "a", database.FirstArrival}, {1, 1, 6, "a", database.Duplicate}, {0, 1, 6, "a", database.Duplicate}},
		"retries extend no window":   {{0, 0, 0, "a", database.FirstArrival}, {0, 1, 59, "a", database.Duplicate}, {0, 2, 61, "a", database.FirstArrival}, {0, 3, 62, "a", database.Duplicate}},
		"a key is free after it":     {{0, 0, 0, "a", database.FirstArrival}, {0, 1, 61, "b", database.FirstArrival}},
		"a replay after a seek":      {{0, 0, 0, "a", database.FirstArrival}, {0, 1, 0, "a", database.Duplicate}, {0, 0, 0, "a", database.FirstArrival}, {0, 1, 0, "a", database.Duplicate}},
		"direct writes at one time":  {{0, -1, 0, "a", database.FirstArrival}, {0, -1, 0, "a", database.Duplicate}},
		"a clock that has gone back": {{0, 0, 30, "a", database.FirstArrival}, {0, 1, 0, "a", database.Duplicate}},
	} {
		t.Run(name, func(t *testing.T) {
			storage := dedup.Storage{Ledger: deduptest.New()}
			router := counterTable(t).Router()
			for i, s := range sightings {
				r := &record{router: router, Record: queue.Record{
					Partition: s.partition, Offset: s.offset, Time: time.Unix(60*s.minute, 0), IdempotencyKey: "k", Digest: s.digest,
				}}
				r.hashIdempotencyKey()
				d := newDeduplicator(storage, &Job{Router: router})
				require.NoError(t, d.claim(t.Context(), &chunk{router: router, records: []*record{r}}))
				require.NoError(t, d.flush(t.Context()))
				require.Equal(t, s.want, r.verdict, "record %d", i)
			}
		})
	}
}

func TestOnlyANumberThatHasComeIsACopy(t *testing.T) {
	var sender database.Producer
	var admitted []uint64
	for _, sequence := range []uint64{1, 2, 2, 6, 1, 4, 4, 6, 3, 7, 5, 5, 3} {
		if claimSequence(&sender, sequence) {
			admitted = append(admitted, sequence)
		}
	}
	assert.Equal(t, []uint64{1, 2, 6, 4, 3, 7, 5}, admitted)
	assert.Empty(t, sender.Holes)

	for sequence := uint64(10); sequence < 1000; sequence += 2 {
		claimSequence(&sender, sequence)
	}
	assert.Len(t, sender.Holes, maxHoles)
	assert.True(t, claimSequence(&sender, 997))
}

func TestRecordsThatCameBeforeAreDropped(t *testing.T) {
	records := recordsOf(`{"k":1,"n":1}`, `{"k":1,"n":1}`, `{"k":1,"n":1}`, `{"k":1,"n":20}`, `{"k":1,"n":300}`)
	for i, sent := range []struct {
		sequence uint64
		key      string
	}{
		{1, "a"},
		{1, "a"}, // The queue stored it twice.
		{2, "a"}, // The client sent it twice.
		{3, "a"}, // The client used the key again for other writes.
		{4, ""},
	} {
		records[i].Sequence = sent.sequence
		records[i].IdempotencyKey = sent.key
	}
	db := newFakeDatabase()
	result := db.mustRun(t, jobOf(counterTable(t), records))
	assert.Equal(t, map[int64]int64{1: 301}, db.column(columnN))
	assert.EqualValues(t, 2, result.Duplicates)
	assert.Equal(t, []string{"3.0 its Idempotency-Key came earlier with other writes"}, db.rejects)
	assert.Equal(t, []database.Producer{{Highest: 4, At: records[4].Time}}, result.Last[0].Producers)
}

func TestFollowingOneRowClaimsTheKeysOfOtherRowsToo(t *testing.T) {
	bound := counterTable(t)
	records := recordsOf(`{"k":1,"n":1} {"k":2,"n":1}`, `{"k":2,"n":1}`, `{"k":1,"n":10}`)
	records[0].IdempotencyKey = "a"
	records[1].IdempotencyKey = "b"
	records[2].IdempotencyKey = "b"
	_, key, err := bound.ParseKey([]string{"1"})
	require.NoError(t, err)
	job := jobOf(bound, records)
	job.OnlyKey = key

	db := newFakeDatabase()
	db.mustRun(t, job)
	assert.Equal(t, map[int64]int64{1: 1}, db.column(columnN))
	assert.Equal(t, 2, db.runs.Entries())
}

func TestOneRowCanBeFollowedBehindMoreKeysThanAReadMayHold(t *testing.T) {
	testenv.Slow(t)
	bound := counterTable(t)
	_, key, err := bound.ParseKey([]string{"1"})
	require.NoError(t, err)
	job := Job{Router: bound.Router(), OnlyKey: key, Budget: Budget{Bytes: 48 << 20, StoreWhenFull: true}}
	job.Source = func(_ context.Context, visit func(queue.Record) error) error {
		const others = dedup.MaxUnstored * 21 / 20
		otherRow := []byte(`{"k":2}`)
		for i := range int64(others) {
			if err := visit(queue.Record{Offset: i, Value: otherRow, IdempotencyKey: fmt.Sprint(i)}); err != nil {
				return err
			}
		}
		own := queue.Record{Offset: others, Value: []byte(`{"k":1,"n":1}`), IdempotencyKey: "own"}
		retry := own
		retry.Offset++
		return errors.Join(visit(own), visit(retry))
	}

	db := newFakeDatabase()
	_, err = Run(t.Context(), rowsOnly(db), job)
	require.NoError(t, err)
	assert.Equal(t, map[int64]int64{1: 1}, db.column(columnN))
}

func TestIdempotencyKeysAloneDoNotEndAJob(t *testing.T) {
	const keys = 1000
	records := make([]queue.Record, 2*keys)
	for i := range records {
		records[i] = queue.Record{Offset: int64(i), IdempotencyKey: fmt.Sprint(i % keys), Value: []byte(`{"k":1,"doc":{"a":1}}`)}
	}
	job := Job{Router: patchedTable(t).Router(), Source: Records(records), Budget: Budget{Bytes: 32 * keys}}
	result, err := Run(t.Context(), Database{Rows: nowhere{}, Ledger: nowhere{}, Dedup: dedup.Storage{Ledger: deduptest.New()}}, job)
	require.NoError(t, err)
	require.Equal(t, Counts{Records: 2 * keys, Writes: 2 * keys, Duplicates: keys, Rows: table.RowCounts{Inserted: 1}}, result.Counts)
}

func TestAQuotedKeyIsTheBareOne(t *testing.T) {
	const value = `{"k":1,"doc":{"a":1}}`
	bound := patchedTable(t)
	// Format 1 stored a key with its quotes. Its data is the partition, the offset, the time and the digest.
	var data []byte
	for _, number := range []uint64{0, 99, uint64(time.Time{}.UnixMicro()), xxh3.HashString(Digest([]byte(value)))} {
		data = binary.BigEndian.AppendUint64(data, number)
	}
	ledger := deduptest.New()
	ledger.LegacyKeys[database.DedupID(bound.Name, 'r', `"old"`)] = string(data)
	db := Database{Rows: nowhere{}, Ledger: nowhere{}, Dedup: dedup.Storage{Ledger: ledger}}

	for offset, sent := range []struct {
		key        string
		duplicates int64
	}{{`a`, 0}, {`"a"`, 1}, {`"b\"c"`, 0}, {`b"c`, 1}, {`"old"`, 1}, {`"`, 0}, {`""`, 0}} {
		record := queue.Record{Offset: int64(offset), IdempotencyKey: sent.key, Value: []byte(value)}
		result, err := Run(t.Context(), db, jobOf(bound, []queue.Record{record}))
		require.NoError(t, err)
		require.Equal(t, sent.duplicates, result.Duplicates, sent.key)
	}
}
