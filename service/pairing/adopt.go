package pairing

import (
	"context"
	"errors"
)

const (
	// maxAdoptRounds bounds the races that Adopt may lose to the former owner's beats.
	maxAdoptRounds = 20
	// noticePeriod is how long a running server takes to see a change.
	noticePeriod = 2 * lookInterval
)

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
	s := newSides(config)
	var adoption Adoption
	for round := range maxAdoptRounds {
		v := s.look(ctx)
		if v.err() != nil {
			return adoption, v.err()
		}
		if round == 0 {
			adoption = Adoption{Found: s.describe(v), Changed: !v.confirms(s.site)}
		}
		if !adoption.Changed {
			return adoption, nil
		}
		if v.confirms(s.site) {
			return adoption, s.seal(ctx, v)
		}
		if err := s.take(ctx, pair, v); err != nil {
			return adoption, err
		}
	}
	return adoption, errors.New("other servers kept changing the pairing: stop them, and try again")
}

// seal beats once more, so that no copy of the queue as it was can pass for a half-done beat.
func (s sides) seal(ctx context.Context, v *view) error {
	if !v.halfDone() { // Otherwise a server of the new pair is beating already.
		if err := s.write(ctx, v, v.successor(v.db.ID, v.db.Sites)); err != nil {
			return err
		}
	}
	sleep(ctx, noticePeriod)
	return nil
}
