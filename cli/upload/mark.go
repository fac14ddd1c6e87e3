package upload

import (
	"fmt"
	"regexp"
	"strconv"
)

// A Mark is how far an upload came, and so where another can go on. It counts writes and not
// bytes or lines, so it stays true when the bad write is corrected or deleted.
type Mark struct {
	// Queued counts the writes, from the start of the first input, that the server has.
	Queued int
	// InDoubt counts those after them that went unanswered. Key is their request's idempotency key,
	// under which it is safe to send exactly those writes again.
	InDoubt int
	Key     string
}

// String returns "1200", or "1200+300:KEY" with writes in doubt.
func (m Mark) String() string {
	if m.InDoubt == 0 {
		return strconv.Itoa(m.Queued)
	}
	return fmt.Sprintf("%d+%d:%s", m.Queued, m.InDoubt, m.Key)
}

var markPattern = regexp.MustCompile(`^(\d{1,18})(?:\+(\d{1,9}):(\w+))?$`)

// UnmarshalText reads what String returns.
func (m *Mark) UnmarshalText(text []byte) error {
	parts := markPattern.FindStringSubmatch(string(text))
	if parts == nil {
		return fmt.Errorf("%.80q is neither a number of writes nor what an earlier run printed", text)
	}
	// The pattern lets only numbers through that fit, and a part that is absent gives 0.
	m.Queued, _ = strconv.Atoi(parts[1])
	m.InDoubt, _ = strconv.Atoi(parts[2])
	m.Key = parts[3]
	return nil
}
