package inspect

import (
	"context"
	"time"

	"mergeq/client"
	"mergeq/service/checkpoint"
)

// ageTimeout bounds the reads that one request for depths may cause.
const ageTimeout = 2 * time.Second

type partitionKey struct {
	topic     string
	partition int
}

// An age is the append time of the record at a stored offset. It holds until that moves.
type age struct {
	logID  string
	offset int64
	at     time.Time
}

// setAge sets the age of a table's oldest record, and reports whether it could. Unless
// fetch is set, it uses only the append times that it has read before.
func (s *Service) setAge(ctx context.Context, d *client.Depth, log *checkpoint.Log, fetch bool) bool {
	var oldest time.Duration
	for _, p := range d.Partitions {
		if *p.Depth == 0 {
			continue
		}
		key := partitionKey{log.Topic, p.Partition}
		cached, _ := s.ages.Load(key)
		known, _ := cached.(age)
		if known.logID != log.ID || known.offset != p.Offset {
			if !fetch {
				return false
			}
			at, err := log.TimeAt(ctx, p.Partition, p.Offset)
			if err != nil {
				return false
			}
			if at.IsZero() {
				continue
			}
			known = age{log.ID, p.Offset, at}
			s.ages.Store(key, known)
		}
		oldest = max(oldest, time.Since(known.at))
	}
	d.OldestAgeSeconds = new(float64(oldest.Milliseconds()) / 1000)
	return true
}
