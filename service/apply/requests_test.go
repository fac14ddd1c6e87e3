package apply

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/queue"
)

func TestWeigh(t *testing.T) {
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
			q, known := requests{window: time.Hour}, new(request)
			for i, s := range sightings {
				r := record{Record: queue.Record{Partition: s.partition, Offset: s.offset, Time: time.Unix(60*s.minute, 0), Digest: s.digest}}
				require.Equal(t, s.want, q.weigh(&r, known), "record %d", i)
			}
		})
	}
}

// FuzzArrivals checks that any memo can be read, and that a record that it lets in is then remembered.
func FuzzArrivals(f *testing.F) {
	f.Add(writeArrivals([]arrival{{0, 1, 2, 3}, {1, -1, -2, 3}})+"cut", uint8(1), int64(5))
	f.Fuzz(func(t *testing.T, data string, partition uint8, micros int64) {
		require.Equal(t, data[:len(data)-len(data)%arrivalSize], writeArrivals(readArrivals(nil, data)))

		q, known := requests{window: time.Hour}, &request{DedupEntry: database.DedupEntry{Data: data}}
		r := record{Record: queue.Record{Partition: int(partition), Time: time.UnixMicro(micros), Digest: "a"}}
		if q.weigh(&r, known) == database.FirstArrival {
			r.Offset++
			require.Equal(t, database.Duplicate, q.weigh(&r, known))
		}
	})
}
