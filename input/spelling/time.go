package spelling

import (
	"regexp"
	"strings"
	"time"

	"mergeq/table"
)

const dateOrderAdvice = "say which with date_order=dmy or date_order=mdy"

// maxTimeLength is far more than any time needs. Longer text is not run through the regular expressions.
const maxTimeLength = 256

// Parts of regular expressions, for upper-case text.
const (
	clockPattern  = `\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?`
	offsetPattern = `[-+]\d\d(?::?\d\d)?`
)

// spreadsheetDay matches the count of days since 1900 that a spreadsheet saves for an unformatted date.
var spreadsheetDay = regexp.MustCompile(`^\d{5}([.,]\d+)?$`)

// plainTime converts a date or a timestamp to ISO 8601. allowEpoch says that the column also takes a count since 1970.
func (s *Speller) plainTime(text string, allowEpoch bool) (string, error) {
	if allowEpoch && looksLikeEpoch(text) {
		if err := table.CheckEpoch(text); err != nil {
			return "", &refusal{error: err, cause: "could be a date or a count since 1970"}
		}
		return text, nil
	}
	if isPlainTime(text) {
		return text, nil
	}
	if spreadsheetDay.MatchString(text) {
		return "", Refuse("looks like a spreadsheet's number for a day: format the column as dates, and save the file again")
	}
	if len(text) > maxTimeLength {
		return "", nil
	}
	text = strings.ToUpper(text)
	plain, err := s.readDateAndClock(text)
	if plain != "" || err != nil {
		return plain, err
	}
	return s.readProgramTime(text)
}

func looksLikeEpoch(text string) bool {
	unsigned := strings.TrimPrefix(text, "-")
	return isDigits(strings.Replace(unsigned, ".", "", 1))
}

func isPlainTime(text string) bool {
	if _, err := time.Parse(time.DateOnly, text); err == nil {
		return true
	}
	_, err := table.ParseTime(text)
	return err == nil
}

var (
	// dateAndClock captures a date, and then any time of day and offset.
	dateAndClock = regexp.MustCompile(`^(.+?)(?:(?:T|,? +)(` + clockPattern + `) ?(?:Z|UTC|GMT)?(` + offsetPattern + `)?)?$`)
	clockLayouts = []string{"15:04", "15:04:05", "3:04PM", "3:04:05PM"}
)

// readDateAndClock reads upper-case text that is a date, perhaps followed by a time of day and an offset.
// For other text it returns an empty string.
func (s *Speller) readDateAndClock(text string) (string, error) {
	match := dateAndClock.FindStringSubmatch(text)
	if match == nil {
		return "", nil
	}
	dateText, clockText, offset := match[1], match[2], match[3]
	date, err := s.readDate(dateText)
	if err != nil {
		return "", err
	}
	if date == "" || clockText == "" {
		return date, nil
	}
	clock := reformat(strings.ReplaceAll(clockText, " ", ""), "T15:04:05.999999999", clockLayouts...)
	if clock == "" {
		return "", nil
	}
	return date + clock + offset, nil
}

// The layouts of dates, once their punctuation has become single spaces.
const (
	dayFirstLayout   = "2 1 2006"
	monthFirstLayout = "1 2 2006"
)

var (
	datePunctuation = strings.NewReplacer("/", " ", ".", " ", "-", " ", ",", " ")

	unambiguousLayouts = []string{
		"2006 1 2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006",
		"Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday January 2 2006", "20060102",
	}
	// layoutsByOrder has those that depend on the date order. A year of two digits does, since it could itself be the day.
	layoutsByOrder = map[DateOrder][]string{
		DayFirst:   {dayFirstLayout, "2 1 06", "2 Jan 06"},
		MonthFirst: {monthFirstLayout, "1 2 06", "Jan 2 06", "2 Jan 06"},
	}
)

// readDate returns a date as YYYY-MM-DD, or an empty string if text is not one.
func (s *Speller) readDate(text string) (string, error) {
	text = strings.Join(strings.Fields(datePunctuation.Replace(text)), " ")
	read := func(layouts ...string) string { return reformat(text, time.DateOnly, layouts...) }

	if date := read(unambiguousLayouts...); date != "" {
		return date, nil
	}
	if date := read(layoutsByOrder[s.DateOrder]...); date != "" {
		return date, nil
	}
	if read(layoutsByOrder[DayFirst]...) == "" && read(layoutsByOrder[MonthFirst]...) == "" {
		return "", nil
	}
	if s.DateOrder != "" {
		return "", Refuse("is not a date in the order that date_order=%s says", s.DateOrder)
	}

	// No order is given, so the date must have only one reading, as 25/03/2024 and 04/04/2024 do.
	dayFirst := read(dayFirstLayout)
	monthFirst := read(monthFirstLayout)
	switch {
	case dayFirst == "" && monthFirst == "":
		return "", refuseAmbiguous("has a year of two digits, which leaves the order open: " + dateOrderAdvice)
	case dayFirst == "" || dayFirst == monthFirst:
		return monthFirst, nil
	case monthFirst == "":
		return dayFirst, nil
	default:
		return "", refuseAmbiguous("is %s with the day first, and %s with the month first: "+dateOrderAdvice, dayFirst, monthFirst)
	}
}

// reformat returns text in the layout to, or an empty string if it has none of the layouts from.
func reformat(text, to string, from ...string) string {
	for _, layout := range from {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Format(to)
		}
	}
	return ""
}

// programRewrites turn the times that programs print into a date, a time of day and an offset, in that order.
// They match upper-case text, and each works on the result of those before it.
var programRewrites = []struct {
	pattern     *regexp.Regexp
	replacement string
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

// namedZone captures the name of a zone that follows a time of day: after a space, or else in brackets.
var namedZone = regexp.MustCompile(`:\d\d(?:[.,]\d+)?(?: ?[AP]M)?(?: ([A-Z]{3,5}|[A-Z]+/\S+)|\[(.+)\])$`)

// readProgramTime reads upper-case text in a form that programRewrites knows. For other text it returns an empty string.
func (s *Speller) readProgramTime(text string) (string, error) {
	for _, rewrite := range programRewrites {
		text = rewrite.pattern.ReplaceAllString(text, rewrite.replacement)
	}
	plain, err := s.readDateAndClock(text)
	if plain != "" || err != nil {
		return plain, err
	}

	match := namedZone.FindStringSubmatch(text)
	if match == nil {
		return "", nil
	}
	afterSpace, inBrackets := match[1], match[2]
	if afterSpace == "UTC" || afterSpace == "GMT" {
		return "", nil // The zone is not what is wrong.
	}
	// CST is in Chicago, Havana and Shanghai, and even a city has an hour that comes twice.
	return "", Refuse("has the zone %.40s without its offset, which the name does not settle: "+
		"give the time in UTC, or with an offset such as +01:00", afterSpace+inBrackets)
}
