package table

import (
	"regexp"
	"strconv"
	"strings"
)

// A Spelling is how a column stores its times, dates or UUIDs in a database that leaves the choice
// to the application. The zero Spelling means that no stored value has been seen yet.
type Spelling struct {
	// Type is what the values were read as. The rest holds only for a column of that type.
	Type Type `json:"type"`

	// Unit is the microseconds in one unit of a time that is stored as a number since 1970.
	Unit int64 `json:"unit,omitzero"`
	// Layout is that of package time, for a time that is stored as text, up to its zone.
	Layout string `json:"layout,omitzero"`
	// ShortLayout, if set, replaces Layout for a whole second.
	ShortLayout string `json:"short_layout,omitzero"`
	// BareMidnight is set if midnight is stored as the date alone.
	BareMidnight bool `json:"bare_midnight,omitzero"`
	// Zone is the text that ends a time, and Offset the seconds east of UTC that it stands for.
	Zone   string `json:"zone,omitzero"`
	Offset int    `json:"offset,omitzero"`

	// Upper, Unhyphenated and Blob describe a UUID.
	Upper        bool `json:"upper,omitzero"`
	Unhyphenated bool `json:"unhyphenated,omitzero"`
	Blob         bool `json:"blob,omitzero"`
}

// KeepSpellings copies what another shape of the same table knows of its spellings. other may be nil.
func (s *Shape) KeepSpellings(other *Shape) {
	if other == nil || other.QuotedName != s.QuotedName {
		return
	}
	for _, known := range other.Fields {
		f := s.Field(known.Name)
		if f != nil && f.SQL == known.SQL && known.Spelling.Type != "" {
			f.Spelling = known.Spelling
			f.Tick = known.Tick
		}
	}
}

// numericText matches the text that SQLite stores as a number in a column with numeric affinity.
var numericText = regexp.MustCompile(`^[\s\v]*[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?[\s\v]*$`)

// changesText reports whether text would read back as other text from a field with NumericAffinity.
func (f *Field) changesText(text string) bool {
	if !numericText.MatchString(text) {
		return false
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(n, 10) != text
	}
	x, err := strconv.ParseFloat(text, 64)
	return err != nil || strings.Contains(text, "e") || strconv.FormatFloat(x, 'g', f.Significant, 64) != text
}
