package audit

import (
	"errors"
	"fmt"
)

// A Violation is a kind of broken promise.
type Violation string

// The violations.
const (
	Lost          Violation = "lost"
	Repeated      Violation = "repeated"
	Reordered     Violation = "reordered"
	RefusedLanded Violation = "refused but landed"
	WrongSum      Violation = "wrong sum"
	Torn          Violation = "torn"
	Invented      Violation = "invented"
	Disagreed     Violation = "tables disagreed"
)

func (v Violation) Error() string { return string(v) }

// ErrTooLittleTraffic fails a run that proves nothing.
var ErrTooLittleTraffic = errors.New("too little traffic")

const examplesOfEach = 5

// A Verdict is the result of checking some tables. Its counts are of writes.
type Verdict struct {
	// Writes is indexed by Outcome.
	Writes [3]int64
	// Erased are acknowledged writes that a delete removed, so they cannot be counted in the rows.
	Erased        int64
	UnknownLanded int64
	// Copies are events that an earlier request held too.
	Copies int64

	violations map[Violation]int
	examples   []error
}

func (v *Verdict) violate(kind Violation, format string, args ...any) {
	if v.violations == nil {
		v.violations = map[Violation]int{}
	}
	v.violations[kind]++
	if v.violations[kind] <= examplesOfEach {
		v.examples = append(v.examples, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...)))
	}
}

// Err is nil if no promise was broken, over at least minimum acknowledged writes.
// It wraps each kind of Violation that was found.
func (v *Verdict) Err(minimum int64) error {
	if len(v.violations) > 0 {
		return fmt.Errorf("the audit found %v, such as:\n%w", v.violations, errors.Join(v.examples...))
	}
	minimum = max(minimum, 1)
	if v.Writes[Acknowledged] < minimum {
		return fmt.Errorf("%w: %d writes were acknowledged, of at least %d", ErrTooLittleTraffic, v.Writes[Acknowledged], minimum)
	}
	return nil
}

func (v *Verdict) String() string {
	return fmt.Sprintf("writes: %d acknowledged (%d of them since deleted), %d unknown (%d of them found), %d refused; %d were copies of events",
		v.Writes[Acknowledged], v.Erased, v.Writes[Unknown], v.UnknownLanded, v.Writes[Refused], v.Copies)
}
