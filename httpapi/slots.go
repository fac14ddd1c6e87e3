package httpapi

import "mergeq/service/fault"

// How many requests may read the queue at once.
const (
	maxRecordReads = 32
	maxMergedReads = 2
)

// maxWorkbooks is how many exports to Excel may run at once. Each holds a compressor, which no budget counts.
const maxWorkbooks = 8

// readSlots limits how many reads of one kind run at once. It is for reads that take memory outside the budgets.
//
// A client that stops reading keeps its slot until sendTimeout has passed. It is not cut off sooner when
// another request is refused, because that would also end downloads that are only slow.
type readSlots struct {
	// running holds an item for each read.
	running chan struct{}
	// kind names the reads in a refusal, in the plural.
	kind string
}

func newReadSlots(limit int, kind string) readSlots {
	return readSlots{running: make(chan struct{}, limit), kind: kind}
}

// acquire takes a slot, which the caller must release. It refuses the request if all are taken.
func (s readSlots) acquire() error {
	select {
	case s.running <- struct{}{}:
		return nil
	default:
		return fault.New(fault.Busy, "%d %s are running, which is the limit: try again when one has ended", cap(s.running), s.kind)
	}
}

func (s readSlots) release() { <-s.running }
