package fault

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/client"
	"mergeq/queue"
	"mergeq/table"
)

func TestOfClassifiesWrappedErrors(t *testing.T) {
	for code, cause := range map[Code]error{
		InvalidWrite:      &table.WriteError{},
		Malformed:         &table.WriteError{Malformed: true},
		InvalidDefinition: &table.DefinitionError{},
		SchemaChanged:     table.ErrSchemaChanged,
		UnsafeTopic:       queue.ErrUnsafe,
		Gap:               queue.ErrOutOfRange,
		Busy:              queue.ErrBusy,
		TooLarge:          queue.ErrTooLarge,
		DiskFull:          queue.ErrFull,
		NotFound:          New(NotFound, "no such table"),
		Unavailable:       errors.New("connection refused"),
	} {
		wrapped := fmt.Errorf("while testing: %w", cause)
		classified := Of(wrapped)
		assert.Equal(t, code, classified.Code)
		assert.EqualError(t, classified, wrapped.Error())
		assert.ErrorIs(t, classified, cause)
	}
}

func TestTheOutermostCodeWins(t *testing.T) {
	assert.Equal(t, Unavailable, Of(New(Unavailable, "%w", queue.ErrFull)).Code)
	assert.Equal(t, InvalidParameter, Of(New(InvalidParameter, "key: %w", &table.WriteError{})).Code)
	assert.Equal(t, Backlog, Of(New(Backlog, "%w", New(Gap, "a gap"))).Code)
}

func TestAnInvalidWriteIsLocatedByItsFacts(t *testing.T) {
	assert.Equal(t, client.Problem{Index: new(3)}, Of(&table.WriteError{Index: 3}).Facts)

	facts := Of(&table.WriteError{Column: strings.Repeat("x", 1000)}).Facts
	assert.Equal(t, client.Problem{Index: new(0), Column: strings.Repeat("x", 80)}, facts)
}

func TestOfLeavesASharedErrorAlone(t *testing.T) {
	shared := New(Busy, "try later")
	shared.Facts.Line = 1
	copied := Of(shared)
	copied.Facts.Queued = client.ProblemQueuedNo
	assert.Equal(t, client.Problem{Line: 1, Queued: client.ProblemQueuedNo}, copied.Facts)
	assert.Equal(t, client.Problem{Line: 1}, shared.Facts)
}

func TestNilHasNoCode(t *testing.T) {
	assert.False(t, Is(nil, Unavailable))
}
