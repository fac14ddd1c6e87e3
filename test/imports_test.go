package test

import (
	"errors"
	"go/build"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layers lists the product's folders from the top down, as docs/architecture.md does.
// A package may import its own folder's packages, and those of a lower layer.
var layers = [][]string{
	{"cmd"},
	{"cli"},
	{"httpapi"},
	{"service"},
	{"service/schedule"},
	{"service/admin"},
	{"service/intake", "service/inspect"},
	{"service/update"},
	{"service/apply"},
	{"service/dedup"},
	{"service/checkpoint"},
	{"service/pairing"},
	{"service/catalog"},
	{"service/mempool"},
	{"service/fault"},
	{"input"},
	{"merger"},
	{"queue", "offsetstore", "database"},
	{"table", "migrations"},
	{"client", "internal"},
}

// stores are the folders whose subfolders are back ends.
var stores = []string{"queue", "offsetstore", "database"}

// folderOf returns the innermost listed folder that holds a package, and its layer. The layer is -1 if there is none.
func folderOf(pkg string) (folder string, layer int) {
	for folder = pkg; folder != "."; folder = path.Dir(folder) {
		layer = slices.IndexFunc(layers, func(folders []string) bool { return slices.Contains(folders, folder) })
		if layer >= 0 {
			return folder, layer
		}
	}
	return "", -1
}

// objection says why one of our packages may not import another, or returns "".
func objection(importer, imported string) string {
	from, fromLayer := folderOf(importer)
	to, toLayer := folderOf(imported)
	switch {
	case fromLayer < 0:
		return "the importer has no layer: give it one here and in docs/architecture.md"
	case toLayer < 0 || isTestSupport(imported):
		return "that is not part of the product"
	case from == to:
		return ""
	case toLayer <= fromLayer:
		return "imports must point down"
	case slices.Contains(stores, to) && imported != to && from != "cmd":
		return "only cmd names a back end"
	case from == "cli" && (to == "httpapi" || strings.HasPrefix(to, "service") || slices.Contains(stores, to)):
		return "the command line reaches the server only through client"
	default:
		return ""
	}
}

// isTestSupport reports whether a package is for tests and benchmarks, as queue/queuetest is.
func isTestSupport(pkg string) bool {
	top, _, _ := strings.Cut(pkg, "/")
	return top == "test" || top == "bench" || strings.HasSuffix(pkg, "test")
}

func TestImportsPointDown(t *testing.T) {
	checked := 0
	err := fs.WalkDir(os.DirFS(".."), ".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == "." {
			return err
		}
		if isTestSupport(dir) || entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		pkg, err := build.ImportDir(path.Join("..", dir), 0)
		if _, noGo := errors.AsType[*build.NoGoError](err); noGo {
			return nil
		}
		if err != nil {
			return err
		}
		for _, imported := range pkg.Imports {
			if ours, ok := strings.CutPrefix(imported, "mergeq/"); ok {
				assert.Empty(t, objection(dir, ours), "%s imports %s", dir, ours)
				checked++
			}
		}
		return nil
	})
	require.NoError(t, err)
	assert.Greater(t, checked, 100, "the walk has missed most of the product")
}

func TestWrongImportsAreNoticed(t *testing.T) {
	for _, wrong := range [][2]string{
		{"table", "merger"},
		{"service/apply", "service/update"},
		{"service/update", "service"},
		{"service/intake", "service/inspect"},
		{"service/update", "database/postgres"},
		{"cli/upload", "service/intake"},
		{"cli", "httpapi"},
		{"client", "table"},
		{"httpapi", "test/harness"},
		{"unlisted", "table"},
	} {
		assert.NotEmpty(t, objection(wrong[0], wrong[1]), "%s imports %s", wrong[0], wrong[1])
	}
}
