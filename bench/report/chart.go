package report

import (
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"strings"
)

//go:embed chart.svg.tmpl
var chartSource string

// The chart's layout, in pixels.
const (
	longestBar = 340
	rowHeight  = 42
	margins    = 76
)

type bar struct {
	Title, Against, Ratio string
	Top, Width            int
}

// Chart returns an SVG bar chart of the headline ratios. It leaves out results
// that were not measured at full size, which a reader could not tell apart.
func Chart(results ...Result) (string, error) {
	rows, highest := headlines(results)
	if len(rows) == 0 {
		return "", errors.New("no headline results to chart: run some cases at full size first")
	}
	width := func(ratio float64) int { return int(ratio / highest * longestBar) }
	bars := make([]bar, len(rows))
	for i, row := range rows {
		ratios := row.compared()
		bars[i] = bar{
			Title:   fmt.Sprintf("%s (%s)", row.Path, row.Ours.Name),
			Against: fmt.Sprintf("%s against %s for %s", row.Ours.median(), row.Theirs.median(), row.Theirs.Name),
			Ratio:   ratios.median(),
			Top:     i * rowHeight,
			Width:   width(Median(ratios.Values)),
		}
	}
	var chart strings.Builder
	err := template.Must(template.New("").Parse(chartSource)).Execute(&chart, map[string]any{
		"Bars": bars, "Parity": width(1), "BarsHeight": len(bars) * rowHeight, "Height": len(bars)*rowHeight + margins,
	})
	return chart.String(), err
}

// headlines returns the rows to chart, and the ratio at the end of the axis.
func headlines(results []Result) (rows []Row, highest float64) {
	highest = 1
	for _, result := range results {
		for _, row := range result.Rows {
			if row.Headline && result.Scale == 1 {
				rows = append(rows, row)
				highest = max(highest, Median(row.compared().Values))
			}
		}
	}
	return rows, highest
}
