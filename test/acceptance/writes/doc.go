// Package writes tests the path of a write through the API: declaring a table, queueing writes, updating and
// reading the rows, and the errors that each step answers with.
package writes
