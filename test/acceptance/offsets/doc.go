// Package offsets tests what moves or holds a table's offset: bounded and automatic updates, seeks, pauses, gaps,
// retention, purges, rejects, direct mode, and changes to a definition that has a backlog.
package offsets
