package harness

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func privateCache(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
}

func TestCallersThatRaceShareOneBuild(t *testing.T) {
	privateCache(t)
	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := Cached(t.Context(), "tool", []string{"1.0"}, func(dir string) error {
				builds.Add(1)
				return os.WriteFile(filepath.Join(dir, "built"), nil, 0o600)
			})
			assert.NoError(t, err)
			assert.FileExists(t, filepath.Join(dir, "built"))
		})
	}
	callers.Wait()
	require.EqualValues(t, 1, builds.Load())
}

func TestAFailedBuildIsNotKept(t *testing.T) {
	privateCache(t)
	failure := errors.New("no network")
	_, err := Cached(t.Context(), "tool", nil, func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), failure)
	})
	require.ErrorIs(t, err, failure)
	dir, err := Cached(t.Context(), "tool", nil, func(string) error { return nil })
	require.NoError(t, err)
	require.NoFileExists(t, filepath.Join(dir, "half"))
}

func TestANewBuildRemovesOnlyLongUnusedOnes(t *testing.T) {
	privateCache(t)
	use := func(version string) string {
		dir, err := Cached(t.Context(), "tool", []string{version}, func(string) error { return nil })
		require.NoError(t, err)
		return dir
	}
	unused, usedAgain := use("1"), use("2")
	for _, dir := range []string{unused, usedAgain} {
		require.NoError(t, os.Chtimes(filepath.Join(dir, completeMarker), time.Time{}, time.Now().Add(-2*cacheLife)))
	}
	use("2")
	use("3")
	require.NoDirExists(t, unused)
	require.DirExists(t, usedAgain)
}
