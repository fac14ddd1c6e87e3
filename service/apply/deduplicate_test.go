package apply

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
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
			keys, known := idempotencyKeys{window: time.Hour}, new(keyEntry)
			for i, s := range sightings {
				r := record{Record: queue.Record{Partition: s.partition, Offset: s.offset, Time: time.Unix(60*s.minute, 0), Digest: s.digest}}
				require.Equal(t, s.want, keys.claimEntry(&r, known), "record %d", i)
			}
		})
	}
}

// FuzzArrivals checks that any dedup entry can be read, and that a record that it lets in is then remembered.
func FuzzArrivals(f *testing.F) {
	f.Add(encodeArrivals([]arrival{{0, 1, 2, 3}, {1, -1, -2, 3}})+"cut", uint8(1), int64(5))
	f.Fuzz(func(t *testing.T, data string, partition uint8, micros int64) {
		require.Equal(t, data[:len(data)-len(data)%arrivalSize], encodeArrivals(decodeArrivals(nil, data)))

		keys, known := idempotencyKeys{window: time.Hour}, &keyEntry{DedupEntry: database.DedupEntry{Data: data}}
		r := record{Record: queue.Record{Partition: int(partition), Time: time.UnixMicro(micros), Digest: "a"}}
		if keys.claimEntry(&r, known) == database.FirstArrival {
			r.Offset++
			require.Equal(t, database.Duplicate, keys.claimEntry(&r, known))
		}
	})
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
