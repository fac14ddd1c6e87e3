package pairing

import (
	"context"
	"errors"

	"mergeq/internal/ctxtime"
)

// maxAdoptAttempts bounds the races that Adopt may lose to the former owner's beats.
const maxAdoptAttempts = 20

// An Adoption is what Adopt found and did.
type Adoption struct {
	// Found says in words what the queue and the database belonged with.
	Found string
	// Changed is false if they were each other's already.
	Changed bool
}

// Adopt pairs a queue and a database, whatever each belonged with. The pairing gets a new
// ID, so the former owner of either is refused. Adopt returns once that has had time to notice.
func Adopt(ctx context.Context, config Config) (Adoption, error) {
	s := newStore(config)
	seen := s.read(ctx)
	if err := seen.err(); err != nil {
		return Adoption{}, err
	}
	adoption := Adoption{Found: s.describe(seen), Changed: !seen.confirms(s.site)}
	if !adoption.Changed {
		return adoption, nil
	}

	seen, err := pairUntilConfirmed(ctx, s, seen)
	if err != nil {
		return adoption, err
	}
	// The new state names the queue's former token as Previous, so an old copy of the queue would look like a half-done
	// change. One more beat removes that token. If a beat is half done now, a server of the new pair is making it.
	if !seen.halfDone() {
		if err := s.write(ctx, seen, seen.successor(seen.db.ID, seen.db.Sites)); err != nil {
			return adoption, err
		}
	}
	_ = ctxtime.Sleep(ctx, noticePeriod) // The adoption stands even if the caller stops waiting.
	return adoption, nil
}

// pairUntilConfirmed starts a new pairing until one has reached both sides, and returns the snapshot that shows it.
func pairUntilConfirmed(ctx context.Context, s store, seen *snapshot) (*snapshot, error) {
	for range maxAdoptAttempts {
		if err := s.change(ctx, pair, seen); err != nil {
			return nil, err
		}
		seen = s.read(ctx)
		if err := seen.err(); err != nil {
			return nil, err
		}
		if seen.confirms(s.site) {
			return seen, nil
		}
	}
	return nil, errors.New("other servers kept changing the pairing: stop them, and try again")
}
