package report

import (
	"fmt"
	"strings"
)

// Table returns the results as one Markdown table.
func Table(results ...Result) string {
	var table strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&table, "| %s |\n", strings.Join(cells, " | ")) }
	line("Case", "Path", "mergeq", "Median", "Against", "Median", "Ratio", "Spread", "Target", "Result")
	line("---", "---", "---", "--:", "---", "--:", "--:", "---", "---", "---")
	for _, result := range results {
		for _, row := range result.Rows {
			line(append([]string{result.label()}, row.cells()...)...)
		}
	}
	return table.String()
}

// label marks a result that was not measured at full size.
func (r Result) label() string {
	if r.Scale == 1 {
		return r.Case
	}
	return fmt.Sprintf("%s (scale %g)", r.Case, r.Scale)
}

func (r Row) cells() []string {
	var theirs, ratio, target, verdict string
	compared := r.compared()
	if compared.Unit == times {
		theirs = r.Theirs.median()
		ratio = compared.median()
	}
	if r.Target != (Target{}) {
		target = r.Target.Relation + " " + compared.Unit.Format(r.Target.Bound)
		verdict = "**short**"
		if r.Target.metBy(Median(compared.Values)) {
			verdict = "met"
		}
	}
	return []string{r.Path, r.Ours.Name, r.Ours.median(), r.Theirs.Name, theirs, ratio, compared.spread(), target, verdict}
}
