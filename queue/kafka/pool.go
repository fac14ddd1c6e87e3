package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/puddle/v2"
)

const (
	// poolWait keeps reads that wait inside other reads from waiting for ever.
	poolWait = time.Minute
	idleLife = 2 * time.Minute
)

var errNoConsumer = errors.New("every consumer is busy with another read")

// A pool lends out consumers, which take far longer to connect than a short read takes.
type pool struct {
	profile   profile
	consumers *puddle.Pool[*consumer]
	stop      chan struct{}
	reaping   sync.WaitGroup
}

type lease = puddle.Resource[*consumer]

func newPool(clients *clients, profile profile, idleLife time.Duration) *pool {
	consumers, _ := puddle.NewPool(&puddle.Config[*consumer]{ // It fails only on a size below 1.
		MaxSize: int32(profile.consumers),
		Constructor: func(context.Context) (*consumer, error) {
			client, err := clients.newConsumer(profile.properties())
			return &consumer{client: client, takesLarge: profile.responseBytes > ordinaryResponse, known: map[string]int{}}, err
		},
		Destructor: func(c *consumer) { _ = c.client.Close() },
	})
	p := &pool{profile: profile, consumers: consumers, stop: make(chan struct{})}
	p.reaping.Go(func() { p.reap(idleLife) })
	return p
}

func (p *pool) acquire(ctx context.Context) (*lease, error) {
	limited, cancel := context.WithTimeout(ctx, poolWait)
	defer cancel()
	lease, err := p.consumers.Acquire(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, errNoConsumer
	}
	return lease, err
}

// reap closes the consumers that have been idle for a while.
func (p *pool) reap(idleLife time.Duration) {
	for {
		select {
		case <-p.stop:
			return
		case <-time.After(idleLife / 4):
		}
		for _, lease := range p.consumers.AcquireAllIdle() {
			if lease.IdleDuration() > idleLife {
				lease.Destroy()
			} else {
				lease.ReleaseUnused()
			}
		}
	}
}

// reset makes later reads use new consumers.
func (p *pool) reset() { p.consumers.Reset() }

func (p *pool) close() {
	close(p.stop)
	p.reaping.Wait()
	p.consumers.Close()
}
