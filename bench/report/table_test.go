package report_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/bench/report"
)

func TestATargetJudgesTheMedianRatio(t *testing.T) {
	row := report.Row{
		Ours:   report.Series{Name: "ours", Unit: report.WritesPerSecond, Values: []float64{4e6, 3e6, 1e6}},
		Theirs: report.Series{Name: "theirs", Unit: report.WritesPerSecond, Values: []float64{5e5, 1e6, 4e5}},
	}
	alone := report.Row{Ours: report.Series{Name: "ours", Unit: report.Bytes, Values: []float64{600 << 20}}}
	for want, row := range map[string]report.Row{
		"| ours | 3M/s | theirs | 500k/s | 3x | 2.5x to 8x | ≥ 3x | met |": row.AtLeast(3),
		"| ≥ 4x | **short** |": row.AtLeast(4),
		"| ≤ 3x | met |":       row.AtMost(3),
		"| < 3x | **short** |": row.Below(3),
		"| 600 MiB |  |  |  | one run | < 512 MiB | **short** |": alone.Below(512 << 20),
	} {
		require.Contains(t, report.Table(report.Result{Rows: []report.Row{row}}), want)
	}
}
