package report

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A Result is what one case measured.
type Result struct {
	Case  string
	Scale float64
	Rows  []Row
}

// A File keeps the latest result of each case, so that cases run apart add up.
type File string

// Load returns the results by case. A missing file has none.
func (f File) Load() (map[string]Result, error) {
	results := map[string]Result{}
	content, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return results, nil
	}
	if err != nil {
		return nil, err
	}
	return results, json.Unmarshal(content, &results)
}

// Save replaces the result of one case.
func (f File) Save(result Result) error {
	results, err := f.Load()
	if err != nil {
		return err
	}
	results[result.Case] = result
	content, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o750); err != nil {
		return err
	}
	return os.WriteFile(string(f), content, 0o600)
}
