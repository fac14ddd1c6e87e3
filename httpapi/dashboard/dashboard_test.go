package dashboard_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

func start(t *testing.T, changes ...func(*apptest.Options)) *apptest.Server {
	return apptest.New(t, apptest.Embedded).Start(changes...)
}

func TestFiles(t *testing.T) {
	server := start(t)
	page := server.Do(http.StatusOK, http.MethodGet, "/", "")
	require.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	require.NotContains(t, page.Header.Get("Content-Security-Policy"), "unsafe")
	server.Do(http.StatusNotModified, http.MethodGet, "/", "", "If-None-Match", page.Header.Get("ETag"))
	for _, path := range []string{"/static/missing.js", "/static/..%2Fdashboard.go", "/static/."} {
		server.Do(http.StatusNotFound, http.MethodGet, path, "")
	}
}
