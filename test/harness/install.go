package harness

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// completeMarker is the file that shows a cached folder to be whole. Its time is the folder's last use.
	completeMarker = ".complete"
	// cacheLife is how long a cached folder is kept unused, once a later one has its name.
	cacheLife = 7 * 24 * time.Hour
)

// Cached returns a folder under the user's cache folder, which build fills on first use. The inputs are all that
// its contents depend on: other inputs give another folder. Callers share the folder, so they must not change it.
//
// Processes that ask at once take turns, and only the first builds. The build is in place, because a virtual
// environment cannot be moved. If it fails or is killed, the next caller starts afresh.
func Cached(ctx context.Context, name string, inputs []string, build func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	family := filepath.Join(cache, "mergeq", "installed", name)
	if err := os.MkdirAll(family, 0o700); err != nil {
		return "", err
	}
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", inputs))
	dir := filepath.Join(family, fmt.Sprintf("%x", hash[:8]))

	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, awaitInterval); err != nil {
		return "", fmt.Errorf("wait for another process to install %s: %w", name, err)
	}
	defer lock.Close() //nolint:errcheck // The file is empty, and the lock ends with this process at the latest.

	marker := filepath.Join(dir, completeMarker)
	// Touching the marker records this use, and fails if the folder is not complete.
	if os.Chtimes(marker, time.Time{}, time.Now()) == nil {
		return dir, nil
	}
	slog.Info("installing", "name", name, "folder", dir)
	if err := errors.Join(removeUnused(family), os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return "", err
	}
	if err := build(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, errors.Join(err, os.RemoveAll(dir)))
	}
	return dir, os.WriteFile(marker, nil, 0o600)
}

// removeUnused removes the folders of one name that have not been used for cacheLife. Without it, the cache would
// grow with every edit of a client.
func removeUnused(family string) (err error) {
	markers, _ := fs.Glob(os.DirFS(family), "*/"+completeMarker) // Only a bad pattern fails.
	for _, marker := range markers {
		marker = filepath.Join(family, marker)
		info, statErr := os.Stat(marker)
		if statErr == nil && time.Since(info.ModTime()) > cacheLife {
			// The marker goes first, so that a folder that is only partly removed does not count as complete.
			err = errors.Join(err, os.RemoveAll(marker), os.RemoveAll(filepath.Dir(marker)))
		}
	}
	return err
}

// RunIn runs a program to its end in a folder. An error includes what it printed.
func RunIn(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	_, err := Run(cmd)
	return err
}

// Checkout returns the repository's root. The working folder must be in the repository.
func Checkout(ctx context.Context) (string, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
}

// findScript returns the path of a program in the repository's scripts folder.
func findScript(ctx context.Context, name string) (string, error) {
	checkout, err := Checkout(ctx)
	if err != nil {
		return "", err
	}
	script, err := exec.LookPath(filepath.Join(checkout, "scripts", name))
	if err != nil {
		return "", fmt.Errorf("cannot find scripts/%s: run from inside the repository: %w", name, err)
	}
	return script, nil
}

// Python returns the interpreter of a cached virtual environment that has some pinned packages, such as "six==1.17.0".
// The packages' own programs are in the same folder.
func Python(ctx context.Context, requirements ...string) (string, error) {
	return python(ctx, "python", nil, requirements)
}

// PythonClient is Python with mergeq's own package too: a wheel that is built from the checkout as it is now.
func PythonClient(ctx context.Context, requirements ...string) (string, error) {
	source, err := readClient(ctx, "python")
	if err != nil {
		return "", err
	}
	return python(ctx, "python-client", source, requirements)
}

func python(ctx context.Context, name string, source *clientSource, requirements []string) (string, error) {
	// An environment works only with the interpreter that made it.
	interpreter, err := Run(exec.CommandContext(ctx, "python3", "-c", "import sys; print(sys.executable, sys.version)"))
	if err != nil {
		return "", err
	}
	inputs := append([]string{interpreter, source.digest()}, requirements...)
	dir, err := Cached(ctx, name, inputs, func(dir string) error {
		wheels, err := source.pack(ctx, dir)
		if err != nil {
			return err
		}
		if err := RunIn(ctx, dir, "python3", "-m", "venv", "."); err != nil {
			return err
		}
		packages := slices.Concat(wheels, requirements)
		if len(packages) == 0 {
			return nil
		}
		return RunIn(ctx, dir, filepath.Join(dir, "bin", "pip"), append([]string{"install", "--quiet"}, packages...)...)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "bin", "python"), nil
}

// NodeModules returns a cached folder whose node_modules has some pinned packages, such as "winston@3.17.0".
// Node looks for packages from a script's own folder, so put a link to that node_modules beside a copy of the script.
func NodeModules(ctx context.Context, packages ...string) (string, error) {
	return nodeModules(ctx, "node", nil, packages)
}

// TypeScriptClient is NodeModules with mergeq's own package too, built and packed from the checkout as it is now.
func TypeScriptClient(ctx context.Context, packages ...string) (string, error) {
	source, err := readClient(ctx, "typescript")
	if err != nil {
		return "", err
	}
	return nodeModules(ctx, "typescript-client", source, packages)
}

func nodeModules(ctx context.Context, name string, source *clientSource, packages []string) (string, error) {
	return Cached(ctx, name, append([]string{source.digest()}, packages...), func(dir string) error {
		tarballs, err := source.pack(ctx, dir)
		if err != nil {
			return err
		}
		install := []string{"install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", dir}
		return RunIn(ctx, dir, "npm", slices.Concat(install, tarballs, packages)...)
	})
}

// packScript builds a client's package, for make dist too.
const packScript = "scripts/pack-client"

// A clientSource is the folder of one language's client. A nil one stands for no client.
type clientSource struct {
	checkout, language string
	hash               []byte
}

// readClient hashes the files that a client's package is built from.
func readClient(ctx context.Context, language string) (*clientSource, error) {
	checkout, err := Checkout(ctx)
	if err != nil {
		return nil, err
	}
	list := exec.CommandContext(ctx, filepath.Join(checkout, packScript), "--list", language)
	paths, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("list the files of client/%s: %w", language, err)
	}
	hash := sha256.New()
	for path := range strings.Lines(string(paths)) {
		content, err := fs.ReadFile(os.DirFS(checkout), strings.TrimSuffix(path, "\n"))
		if err != nil {
			return nil, err
		}
		hash.Write(fmt.Appendf(nil, "%s%x", path, sha256.Sum256(content)))
	}
	return &clientSource{checkout: checkout, language: language, hash: hash.Sum(nil)}, nil
}

func (s *clientSource) digest() string {
	if s == nil {
		return ""
	}
	return string(s.hash)
}

// pack builds the package into dir, and returns its path as a list of one.
func (s *clientSource) pack(ctx context.Context, dir string) ([]string, error) {
	if s == nil {
		return nil, nil
	}
	if err := RunIn(ctx, dir, filepath.Join(s.checkout, packScript), s.language, dir); err != nil {
		return nil, err
	}
	return filepath.Glob(filepath.Join(dir, "mergeq-*"))
}
