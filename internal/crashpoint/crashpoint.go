// Package crashpoint names the moments at which the chaos tests kill or freeze a server.
//
// The server calls Reach at each of them. In a normal build that is an empty function (off.go). With the
// crashpoints build tag, a test arms a point by creating a file, and the server signals itself there (on.go).
package crashpoint

// The crash points.
const (
	// AfterAppend is when a request's writes are durably queued, but not yet acknowledged.
	AfterAppend = "after-append"
	// AfterLoad is when a batch has loaded its rows, and holds their locks.
	AfterLoad = "after-load"
	// BeforeCommit is when a transaction has written its rows, and is about to send its checkpoint and the commit.
	BeforeCommit = "before-commit"
	// AfterCommit is when a transaction has committed, but the offset store has not heard of it.
	AfterCommit = "after-commit"
	// BeforeTrim is when a trim has checked the checkpoint, and has removed no records yet.
	BeforeTrim = "before-trim"
)

// All lists the crash points.
var All = []string{AfterAppend, AfterLoad, BeforeCommit, AfterCommit, BeforeTrim}
