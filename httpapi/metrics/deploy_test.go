package metrics_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

const (
	grafanaFile = "../../deploy/grafana.json"
	rulesFile   = "../../deploy/prometheus/alerts.yaml"
	rulesTests  = "../../deploy/prometheus/alerts_test.yaml"
	manualFile  = "../../docs/reference/metrics.md"
)

var metricName = regexp.MustCompile(`\b(mergeq|go|process)_[a-z_]+`)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestFilesNameTheMetricsServed(t *testing.T) {
	server, served := apptest.New(t, apptest.Embedded).Start(), map[string]bool{}
	exercise(server)
	for series := range scrape(t, server) {
		served[metricName.FindString(series)] = true
	}
	for _, path := range []string{grafanaFile, rulesFile, rulesTests} {
		names := metricName.FindAllString(read(t, path), -1)
		require.NotEmpty(t, names, path)
		for _, name := range names {
			require.True(t, served[name], "%s names %s, which is not served", path, name)
		}
	}
	manual, histogramPart := read(t, manualFile), regexp.MustCompile(`_(bucket|sum|count)$`)
	for name := range served {
		if strings.HasPrefix(name, "mergeq_") {
			require.Contains(t, manual, "`"+histogramPart.ReplaceAllString(name, "")+"`")
		}
	}
}

func TestAlertRules(t *testing.T) {
	promtool(t, "check", "rules", "--lint-fatal", rulesFile)
	promtool(t, "test", "rules", rulesTests)
}

// promtool parses only rules, so each panel's query is made into one.
func TestGrafanaQueriesParse(t *testing.T) {
	variables := strings.NewReplacer("$__rate_interval", "5m")
	var rules []map[string]string
	for _, query := range gjson.Get(read(t, grafanaFile), "panels.#.targets.#.expr|@flatten").Array() {
		rules = append(rules, map[string]string{"record": "panel", "expr": variables.Replace(query.Str)})
	}
	require.NotEmpty(t, rules)
	text, err := yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "panels", "rules": rules}}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "panels.yaml")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	promtool(t, "check", "rules", "--lint=none", path)
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
