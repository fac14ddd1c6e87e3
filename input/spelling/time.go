package spelling

import (
	"regexp"
	"strings"
	"time"

	"mergeq/table"
)

const orderCure = "say which with date_order=dmy or date_order=mdy"

// maxTimeLength spares the patterns text that is far longer than any time.
const maxTimeLength = 256

var (
	// dateAndClock cuts upper-case text into a date, a time of day and a zone.
	dateAndClock    = regexp.MustCompile(`^(.+?)(?:(?:T|,? +)(` + clockPattern + `) ?(?:Z|UTC|GMT)?(` + offsetPattern + `)?)?$`)
	dayNumber       = regexp.MustCompile(`^\d{5}([.,]\d+)?$`)
	datePunctuation = strings.NewReplacer("/", " ", ".", " ", "-", " ", ",", " ")

	clearDates = []string{"2006 1 2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday January 2 2006", "20060102"}
	// A year of two digits could itself be the day, so it is read only in a known order.
	orderedDates = map[DateOrder][]string{DayFirst: {"2 1 2006", "2 1 06", "2 Jan 06"}, MonthFirst: {"1 2 2006", "1 2 06", "Jan 2 06", "2 Jan 06"}}
	clocks       = []string{"15:04", "15:04:05", "3:04PM", "3:04:05PM"}
)

func (s *Speller) time(text string, takesNumbers bool) (string, error) {
	if takesNumbers && isDigits(strings.Replace(strings.TrimPrefix(text, "-"), ".", "", 1)) {
		if err := table.CheckEpoch(text); err != nil {
			return "", &refusal{err, "could be a date or a count since 1970"}
		}
		return text, nil
	}
	if _, err := time.Parse(time.DateOnly, text); err == nil {
		return text, nil
	}
	if _, err := table.ParseTime(text); err == nil {
		return text, nil
	}
	if dayNumber.MatchString(text) {
		return "", Refuse("looks like a spreadsheet's number for a day: format the column as dates, and save the file again")
	}
	if len(text) > maxTimeLength {
		return "", nil
	}
	text = strings.ToUpper(text)
	plain, err := s.writtenTime(text)
	if plain != "" || err != nil {
		return plain, err
	}
	return s.printedTime(text)
}

// writtenTime reads a date, then perhaps a time of day and a zone, from upper-case text. Otherwise it returns nothing.
func (s *Speller) writtenTime(text string) (string, error) {
	parts := dateAndClock.FindStringSubmatch(text)
	if parts == nil {
		return "", nil
	}
	day, err := s.date(strings.Join(strings.Fields(datePunctuation.Replace(parts[1])), " "))
	if day == "" || parts[2] == "" {
		return day, err
	}
	if clock := reformat(strings.ReplaceAll(parts[2], " ", ""), "T15:04:05.999999999", clocks...); clock != "" {
		return day + clock + parts[3], nil
	}
	return "", nil
}

// date reads a day whose parts are separated by spaces.
func (s *Speller) date(text string) (string, error) {
	read := func(layouts ...string) string { return reformat(text, time.DateOnly, layouts...) }
	if day := read(clearDates...); day != "" {
		return day, nil
	}
	if day := read(orderedDates[s.DateOrder]...); day != "" {
		return day, nil
	}
	dmy, mdy := read(orderedDates[DayFirst][0]), read(orderedDates[MonthFirst][0])
	switch {
	case read(orderedDates[DayFirst]...)+read(orderedDates[MonthFirst]...) == "":
		return "", nil
	case s.DateOrder != "":
		return "", Refuse("is not a date in the order that date_order=%s says", s.DateOrder)
	case dmy == "" && mdy == "":
		return "", Refuse("has a year of two digits, which leaves the order open: " + orderCure)
	case dmy == "" || dmy == mdy:
		return mdy, nil
	case mdy == "":
		return dmy, nil
	}
	return "", Refuse("is %s with the day first, and %s with the month first: "+orderCure, dmy, mdy)
}

// reformat returns text in the layout to, or nothing if it has none of the layouts from.
func reformat(text, to string, from ...string) string {
	for _, layout := range from {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Format(to)
		}
	}
	return ""
}
