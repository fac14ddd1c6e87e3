package stack

import "mergeq/test/harness/proxy"

// A Marker is a point in the exchange between a server and the database. Each dialect says how to recognize it.
type Marker string

// The markers at which a connection can be held.
const (
	// BeforeCommit is when the server has sent COMMIT, and the database has not received it.
	BeforeCommit Marker = "before COMMIT"
	// AfterCommit is when the database has committed, and the server has not received the answer.
	AfterCommit Marker = "after COMMIT"
	// InsideInsert is when the database has received only the start of an insert of many rows.
	InsideInsert Marker = "inside an insert"
)

// A Proxy carries the servers' connections to the database, and can hold one at a Marker.
// Each server has a listener of its own, with the same index.
type Proxy struct {
	proxy.Proxy
	markers map[Marker][]proxy.Step
}

// BreakAt arms a breakpoint. There can be one at a time.
func (p *Proxy) BreakAt(marker Marker) *proxy.Breakpoint {
	return p.Proxy.BreakAt(string(marker), p.markers[marker]...)
}
