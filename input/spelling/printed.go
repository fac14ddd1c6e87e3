package spelling

import (
	"regexp"
)

const (
	clockPattern  = `\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?`
	offsetPattern = `[-+]\d\d(?::?\d\d)?`
)

// printedForms rewrite the times that programs print as a date, a time of day and a zone, in that order.
// They match upper-case text, and each works on the result of those before it.
var printedForms = []struct {
	pattern *regexp.Regexp
	plain   string
}{
	// Go's monotonic clock: … m=+0.001
	{regexp.MustCompile(` M=[-+][\d.]+$`), ""},
	// A zone's name adds nothing to its offset. Go: +0100 CET. JavaScript: GMT+0100 (…).
	{regexp.MustCompile(`(:\d\d(?:[.,]\d+)? ?(?:GMT)?` + offsetPattern + `) (?:[A-Z]{3,5}|[-+]\d+|\(.+\))$`), "$1"},
	// Java: +01:00[Europe/Paris] or Z[UTC]
	{regexp.MustCompile(`(:\d\d(?:[.,]\d+)?(?:Z|` + offsetPattern + `))(?:\[[^\]]+\])+$`), "$1"},
	// date(1) and Java's Date put the year after the time: Sun Mar 10 08:00:00 UTC 2024
	{regexp.MustCompile(`^([A-Z]{3} .+?) (` + clockPattern + `(?: \S+)?) (\d{4})\b`), "$1 $3 $2"},
	// ISO 8601's basic form, with seconds and without: 20240310T080000Z
	{regexp.MustCompile(`^(\d{8})T(\d\d)(\d\d)(\d\d)`), "${1}T$2:$3:$4"},
	{regexp.MustCompile(`^(\d{8})T(\d\d)(\d\d)`), "${1}T$2:$3"},
}

var zoneName = regexp.MustCompile(`:\d\d(?:[.,]\d+)?(?: ?[AP]M)?(?: ([A-Z]{3,5}|[A-Z]+/\S+)|\[(.+)\])$`)

// printedTime reads upper-case text in one of the printedForms, or returns nothing.
func (s *Speller) printedTime(text string) (string, error) {
	for _, form := range printedForms {
		text = form.pattern.ReplaceAllString(text, form.plain)
	}
	plain, err := s.writtenTime(text)
	if plain != "" || err != nil {
		return plain, err
	}
	// CST is in Chicago, Havana and Shanghai, and even a city has an hour that comes twice.
	if zone := zoneName.FindStringSubmatch(text); zone != nil && zone[1] != "UTC" && zone[1] != "GMT" {
		return "", Refuse("has the zone %.40s without its offset, which the name does not settle: give the time in UTC, or with an offset such as +01:00", zone[1]+zone[2])
	}
	return "", nil
}
