package table

// AppendJSON lets the tests in package table_test write a single value.
func (f *Field) AppendJSON(out []byte, v Value) []byte { return f.appendJSON(out, v) }
