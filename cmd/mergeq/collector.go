package main

// ballast keeps the garbage collector from running hundreds of times a second while the live
// heap is small, as it is when the server only takes writes. A higher GOGC would also multiply
// the memory of a large update. Its pages are never touched, so it takes none itself.
func ballast() []byte { return make([]byte, 32<<20) }
