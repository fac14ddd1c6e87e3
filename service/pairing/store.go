package pairing

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"mergeq/database"
)

// maxLooks bounds the attempts to read the queue while the database holds still.
const maxLooks = 5

var errUnsteady = errors.New("the database's pairing changed during every look")

// sides reads and writes the state in the database and in the queue. It is safe for concurrent use.
type sides struct {
	site  Site
	db    Database
	topic *topic
}

func newSides(config Config) sides {
	return sides{site: config.Site, db: config.DB, topic: &topic{queue: config.Queue, name: Topic(config.Namespace)}}
}

// look reads the database before and after the queue. Beats between two single reads
// would make a healthy pair seem out of sync.
func (s sides) look(ctx context.Context) *view {
	v := &view{}
	s.readDatabase(ctx, v)
	for range maxLooks {
		v.queue, v.topic, v.queueErr = s.topic.read(ctx)
		if v.err() != nil {
			return v
		}
		before := v.text
		s.readDatabase(ctx, v)
		if v.dbErr != nil || v.text == before {
			return v
		}
	}
	v.db, v.dbErr = state{}, errUnsteady
	return v
}

func (s sides) readDatabase(ctx context.Context, v *view) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	v.db = state{}
	v.name, v.text, v.dbErr = s.db.Pairing(ctx)
	if v.dbErr != nil || v.text == "" {
		return
	}
	if err := json.Unmarshal([]byte(v.text), &v.db); err != nil {
		v.db, v.dbErr = state{}, fmt.Errorf("database: read the pairing: %w", err)
	}
}

// take carries out a step that changes the pairing.
func (s sides) take(ctx context.Context, step step, v *view) error {
	switch step {
	case pair:
		return s.write(ctx, v, v.successor(rand.Text(), []Site{s.site}))
	case finish:
		return s.publish(ctx, v, v.db)
	case join:
		return s.write(ctx, v, v.successor(v.db.ID, v.db.sitesWith(s.site)))
	case takeOver:
		return s.write(ctx, v, v.successor(v.db.ID, []Site{s.site}))
	case catchUp:
		return s.write(ctx, v, v.successor(v.db.ID, v.ahead().Sites))
	default:
		return nil
	}
}

// write is tryWrite for a change that cannot be skipped as a beat can. It waits for a locked database.
func (s sides) write(ctx context.Context, v *view, next state) error {
	deadline := time.Now().Add(callTimeout)
	for {
		err := s.tryWrite(ctx, v, next)
		if !errors.Is(err, database.ErrLocked) || time.Now().After(deadline) {
			return err
		}
	}
}

// tryWrite replaces the state on both sides, unless they have changed since the view.
// Losing such a race is no error: the next look shows who won.
func (s sides) tryWrite(ctx context.Context, v *view, next state) error {
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	swapped, err := s.db.SwapPairing(limited, v.text, string(text))
	if err != nil || !swapped {
		return err
	}
	return s.publish(ctx, v, next)
}

// publish gives the queue a state that the database already has.
func (s sides) publish(ctx context.Context, v *view, next state) error {
	return s.topic.write(ctx, v.topic, next)
}

// describe names the two sides, and says what each belongs with.
func (s sides) describe(v *view) string {
	queueFacts := facts(v.queue, v.queueErr, "database", func(site Site) string { return site.Database })
	dbFacts := facts(v.db, v.dbErr, "queue", func(site Site) string { return site.Queue })
	return fmt.Sprintf("The queue is %s (topic %s), which %s. The database is %s, which %s",
		s.site.Queue, s.topic.name, queueFacts, s.site.Database, dbFacts)
}

func facts(s state, err error, partner string, address func(Site) string) string {
	switch {
	case err != nil:
		return "cannot be read"
	case len(s.Sites) == 0:
		return "has never been paired"
	default:
		newest := s.Sites[len(s.Sites)-1]
		return fmt.Sprintf("was last used with the %s %s at %s", partner, address(newest), s.Time.Format(time.RFC3339))
	}
}
