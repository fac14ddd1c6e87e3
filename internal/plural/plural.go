// Package plural makes the words of a message agree with its numbers.
package plural

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// Count returns a number with its noun, such as "1 record" or "1200 records".
func Count[N int | int32 | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, english.PluralWord(int(n), noun, ""))
}

// Are returns Count as the subject of a sentence, such as "1 record is" or "2 records are".
func Are(n int64, noun string) string {
	return Count(n, noun) + " " + english.PluralWord(int(n), "is", "are")
}
