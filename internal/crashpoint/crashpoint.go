// Package crashpoint names the moments at which tests kill or freeze a server.
// Without the crashpoints build tag, reaching one does nothing.
package crashpoint

// The crash points.
const (
	AfterAppend  = "after-append"  // a write is durable but not acknowledged
	AfterLoad    = "after-load"    // an update holds row locks
	BeforeCommit = "before-commit" // rows and checkpoint are written
	AfterCommit  = "after-commit"  // the offset store has not heard of the commit
	BeforeTrim   = "before-trim"   // a trim has checked the checkpoint
)

// All lists the crash points.
var All = []string{AfterAppend, AfterLoad, BeforeCommit, AfterCommit, BeforeTrim}
