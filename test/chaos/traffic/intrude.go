package traffic

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"mergeq/test/chaos/stack"
)

// intrusionSize is how many writes a second deployment is sent at once.
const intrusionSize = 50

// Intrude has a server of a second deployment write to every table, update it and trim it.
// Whatever it answers, the history has the writes as refused, so the audit fails if one lands.
// A trim that got through would show as a gap or as lost writes. Intrude returns the last write's error.
func (t *Traffic) Intrude(ctx context.Context, second stack.API) (writeErr error) {
	for _, table := range t.tables {
		r := table.newRequest(intrusionSize)
		_, writeErr = second.Write(ctx, table.name, "", r.Body())
		r.Answered = time.Now()
		_, updateErr := second.Update(ctx, table.name)
		trimErr := second.Call(ctx, http.MethodPost, "/v1/tables/"+table.name+"/trim", nil, nil)
		if writeErr == nil || updateErr == nil || trimErr == nil {
			t.fail(fmt.Errorf("a second deployment worked on %s (write: %v; update: %v; trim: %v)", table.name, writeErr, updateErr, trimErr)) //nolint:errorlint // Some are nil.
		}
	}
	return writeErr
}
