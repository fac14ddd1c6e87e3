package rig

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// profile saves the server's CPU profile until the rig is taken apart. The
// length of a profile is fixed beforehand, so it takes one a second; go tool
// pprof adds up the files.
func (r *Rig) profile(ctx context.Context, address string) {
	var stopped atomic.Bool
	var group errgroup.Group
	group.Go(func() error {
		return Poll(ctx, 0, func() (bool, error) {
			err := saveProfile(ctx, address, r.Profiles)
			return stopped.Load(), err
		})
	})
	r.Defer(func(context.Context) error {
		stopped.Store(true)
		return group.Wait()
	})
}

func saveProfile(ctx context.Context, address, dir string) error {
	reply, err := Client{URL: "http://" + address}.Call(ctx, http.MethodGet, "/debug/pprof/profile?seconds=1", nil)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, Name()+".prof"), reply.Body, 0o600)
}
