package harness

import (
	"context"
	"errors"
	"fmt"
	"time"

	"mergeq/internal/ctxtime"
)

// Patience bounds a wait for something that should happen soon. It is generous because several JVMs may share
// few cores.
const Patience = 3 * time.Minute

// awaitInterval is the pause between two checks of Await.
const awaitInterval = 50 * time.Millisecond

// Poll calls done at an interval until it reports true or fails, or ctx ends.
func Poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		ok, err := done()
		if ok || err != nil {
			return err
		}
		if ctxtime.Sleep(ctx, interval) != nil {
			return context.Cause(ctx)
		}
	}
}

// Await repeats a check until it returns nil. After Patience it gives up, with the check's last error.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	return await(ctx, what, awaitInterval, check)
}

// Until is Await for a condition.
func Until(ctx context.Context, what string, holds func() bool) error {
	return Await(ctx, what, func(context.Context) error {
		if !holds() {
			return errors.New("it has not happened")
		}
		return nil
	})
}

// await gives up at once if the check returns ErrExited, since no wait can mend that.
func await(ctx context.Context, what string, interval time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var last error
	timeout := Poll(ctx, interval, func() (bool, error) {
		last = check(ctx)
		return last == nil || errors.Is(last, ErrExited), nil
	})
	if last != nil {
		return fmt.Errorf("wait for %s: %w", what, errors.Join(last, timeout))
	}
	return nil
}
