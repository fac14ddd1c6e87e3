// Package harness runs programs and calls them, for the acceptance tests, the chaos runs and the benchmarks.
// Its functions return errors, so that programs can use them. Package testenv wraps them for a testing.TB.
//
// A Process is one run of a program, with its output in a log file (process.go). A Daemon is a server that can be
// killed and started again with the same address and data, so it has one Process after another (daemon.go).
// A mergeq Server is a Daemon, and so is each private back end (mergeq.go, kafka.go, redis.go, postgres.go,
// mysql.go). All listen on loopback, and on Linux they die with the program that started them.
//
// Work that breaks nothing shares the services that scripts/services starts, each piece in a database and a
// namespace of its own (scratch.go). An API makes HTTP calls (api.go), and wait.go has the ways to wait.
// Packages for Python and Node, the clients among them, are installed in the user's cache folder (install.go).
//
// The tests of the lowest packages import this one, so of mergeq's packages it imports only client, ctxtime and
// mysqlurl, which import no others. What needs librdkafka is in package kafkaadmin.
package harness
