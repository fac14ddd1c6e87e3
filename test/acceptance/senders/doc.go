// Package senders points other people's SDKs, unchanged, and a real browser at the built mergeq program.
//
// Every test starts from a recipe in docs/how-to/senders.md, and runs that page's own definitions, commands and programs.
// The programs in testdata send what is too much for a recipe.
package senders
