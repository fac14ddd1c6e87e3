package sqlite_test

import (
	"path/filepath"
	"testing"

	"mergeq/target"
	"mergeq/target/sqlite"
	"mergeq/target/targettest"
)

func TestConformance(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	targettest.Run(t, func(namespace string) (target.Engine, error) { return sqlite.Open(path, namespace) })
}
