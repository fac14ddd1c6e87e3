// Package clients tests the Go, Python and TypeScript clients as their users get them: built from the checkout,
// and installed outside it.
//
// One scenario runs on all of them. The test writes a plan of numbered writes (plan_test.go). A small program in
// each language, in testdata, carries it out and prints what its client told it (driver_test.go). Its requests pass
// a gate, which cuts connections, refuses requests and kills the server (gate_test.go). The audit then compares the
// database, and what the driver printed, with the plan (audit_test.go).
//
// manual_test.go installs each client and runs its program just as docs/how-to/clients.md shows them.
package clients
