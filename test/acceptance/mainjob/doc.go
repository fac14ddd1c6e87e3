// Package mainjob tests the way of a write through the API: declare, write, update and read, and who may.
package mainjob
