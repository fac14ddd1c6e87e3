// Package offsets tests control of the offset through the API: positions, seeks, pauses,
// gaps, retention, automatic updates and direct mode.
package offsets
