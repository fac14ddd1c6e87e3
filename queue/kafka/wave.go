package kafka

import (
	"cmp"
	"errors"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"mergeq/queue/internal/gather"
)

var errNoReport = errors.New("the producer did not report on a record in time")

// A wave is requests that go to the producer back to back, so that it sends them in few batches.
type wave struct {
	gather.Group
	topic    string
	producer *producer
	requests []*request
	records  int
	reserved reservation
	// sent is closed when the producer has its copies, and done when the requests have their outcomes.
	sent, done chan struct{}
}

// A ticket matches a delivery report with its record. Its request is nil once that has come.
type ticket struct {
	request *request
	index   int
}

func (w *wave) deliver() {
	// There is room for every report, because one goroutine delivers all and must never block.
	reports := make(chan rdkafka.Event, w.records)
	tickets := w.send(reports)
	close(w.sent)
	collect(reports, tickets)
	for _, r := range w.requests {
		if r.refusal != nil || r.err != nil {
			w.producer.healthy.Delete(w.topic)
			return
		}
	}
}

// send copies each request's records into the producer, up to the first that it refuses.
func (w *wave) send(reports chan rdkafka.Event) []ticket {
	tickets, offsets := make([]ticket, w.records), make([]int64, w.records)
	taken := 0
	for _, r := range w.requests {
		first := taken
		for i := 0; i < len(r.records) && r.refusal == nil; i++ {
			tickets[taken] = ticket{r, i}
			if r.refusal = w.producer.produce(w.topic, &r.records[i], &tickets[taken], reports); r.refusal == nil {
				taken++
			}
		}
		r.offsets = offsets[first:taken]
	}
	return tickets[:taken]
}

func collect(reports <-chan rdkafka.Event, tickets []ticket) {
	backstop := time.NewTimer(patience + time.Second)
	defer backstop.Stop()
	for pending := len(tickets); pending > 0; {
		select {
		case event := <-reports:
			if report, ok := event.(*rdkafka.Message); ok {
				// A retry that the broker knew for a duplicate succeeds without an offset.
				report.Opaque.(*ticket).settle(max(-1, int64(report.TopicPartition.Offset)), translate(report.TopicPartition.Error))
				pending--
			}
		case <-backstop.C:
			for i := range tickets {
				tickets[i].settle(-1, errNoReport)
			}
			return
		}
	}
}

func (t *ticket) settle(offset int64, err error) {
	r := t.request
	if r == nil {
		return
	}
	t.request = nil
	r.offsets[t.index] = offset
	r.err = cmp.Or(r.err, err)
	if err != nil && hasCode(err, rdkafka.ErrMsgSizeTooLarge) {
		r.tooLarge++
	}
}
