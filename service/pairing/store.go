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

// maxReads bounds the attempts to read the queue while the database holds still.
const maxReads = 5

var errUnsteady = errors.New("the database's pairing changed during every read")

// A store reads and writes the state on both sides, as one site reaches them. It is safe for concurrent use.
type store struct {
	site  Site
	db    Database
	topic *topic
}

func newStore(config Config) store {
	return store{site: config.Site, db: config.DB, topic: &topic{queue: config.Queue, name: Topic(config.Namespace)}}
}

// read returns both sides as they were at one moment. It reads the database before and after the
// queue, and again if that changed: beats between two single reads would make a healthy pair seem out of sync.
func (s store) read(ctx context.Context) *snapshot {
	seen := &snapshot{}
	s.readDatabase(ctx, seen)
	for range maxReads {
		seen.queue, seen.queueOffsets, seen.queueErr = s.topic.read(ctx)
		if seen.err() != nil {
			return seen
		}
		before := seen.dbText
		s.readDatabase(ctx, seen)
		if seen.dbErr != nil || seen.dbText == before {
			return seen
		}
	}
	seen.db = state{}
	seen.dbErr = errUnsteady
	return seen
}

// readDatabase replaces the database's side of a snapshot.
func (s store) readDatabase(ctx context.Context, seen *snapshot) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	seen.db = state{}
	seen.dbName, seen.dbText, seen.dbErr = s.db.Pairing(ctx)
	if seen.dbErr != nil || seen.dbText == "" {
		return
	}
	var stored state
	if err := json.Unmarshal([]byte(seen.dbText), &stored); err != nil {
		seen.dbErr = fmt.Errorf("database: read the pairing: %w", err)
		return
	}
	seen.db = stored
}

// change carries out an action that changes the pairing.
func (s store) change(ctx context.Context, action action, seen *snapshot) error {
	switch action {
	case pair:
		return s.write(ctx, seen, seen.successor(rand.Text(), []Site{s.site}))
	case finishPairing:
		return s.writeQueue(ctx, seen, seen.db)
	case join:
		return s.write(ctx, seen, seen.successor(seen.db.ID, seen.db.sitesWith(s.site)))
	case takeOver:
		return s.write(ctx, seen, seen.successor(seen.db.ID, []Site{s.site}))
	case catchUp:
		return s.write(ctx, seen, seen.successor(seen.db.ID, seen.ahead().Sites))
	default:
		return nil
	}
}

// write is tryWrite for a change that cannot be skipped as a beat can. It waits for a locked database.
func (s store) write(ctx context.Context, seen *snapshot, next state) error {
	deadline := time.Now().Add(callTimeout)
	for {
		err := s.tryWrite(ctx, seen, next)
		if !errors.Is(err, database.ErrLocked) || time.Now().After(deadline) {
			return err
		}
	}
}

// tryWrite replaces the state on both sides, unless they have changed since the snapshot.
// Losing such a race is no error: the next read shows who won.
func (s store) tryWrite(ctx context.Context, seen *snapshot, next state) error {
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	swapCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	swapped, err := s.db.SwapPairing(swapCtx, seen.dbText, string(text))
	if err != nil || !swapped {
		return err
	}
	return s.writeQueue(ctx, seen, next)
}

// writeQueue gives the queue a state that the database already has, unless the queue has changed since the snapshot.
func (s store) writeQueue(ctx context.Context, seen *snapshot, next state) error {
	return s.topic.write(ctx, seen.queueOffsets, next)
}

// describe names the two sides for an operator, and says what each belongs with.
func (s store) describe(seen *snapshot) string {
	queuePartner := describePartner(seen.queue, seen.queueErr, func(site Site) string { return "database " + site.Database })
	dbPartner := describePartner(seen.db, seen.dbErr, func(site Site) string { return "queue " + site.Queue })
	return fmt.Sprintf("The queue is %s (topic %s), which %s. The database is %s, which %s",
		s.site.Queue, s.topic.name, queuePartner, s.site.Database, dbPartner)
}

// describePartner says what one side was last used with. partnerAt names the other side at a site.
func describePartner(side state, readErr error, partnerAt func(Site) string) string {
	switch {
	case readErr != nil:
		return "cannot be read"
	case len(side.Sites) == 0:
		return "has never been paired"
	default:
		newest := side.Sites[len(side.Sites)-1]
		return fmt.Sprintf("was last used with the %s at %s", partnerAt(newest), side.Time.Format(time.RFC3339))
	}
}
