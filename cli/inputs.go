package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"mergeq/cli/upload"
)

// totalSize finds a missing or empty file before anything is sent. It returns -1 if any input is a pipe.
func totalSize(paths []string) (total int64, err error) {
	known := true
	for _, path := range paths {
		if path == "-" {
			known = false
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return 0, err
		case info.IsDir():
			return 0, fmt.Errorf("%s is a folder: name the files in it", path)
		case info.Mode().IsRegular() && info.Size() == 0:
			return 0, &exitError{error: fmt.Errorf("%s is empty", path), code: exitInvalid}
		}
		total, known = total+info.Size(), known && info.Mode().IsRegular()
	}
	if !known {
		return -1, nil
	}
	return total, nil
}

func newBar(console *Console, size int64, wanted bool) *progressbar.ProgressBar {
	return progressbar.NewOptions64(size,
		progressbar.OptionSetVisibility(wanted && isTerminal(console.Err)), progressbar.OptionSetWriter(console.Err),
		progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionSetWidth(25),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
}

// A metered input moves the bar as it is read.
type metered struct {
	io.ReadCloser
	bar *progressbar.ProgressBar
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	_ = m.bar.Add(n) // A file that has grown is no reason to stop.
	return n, err
}

func inputs(paths []string, stdin io.Reader, bar *progressbar.ProgressBar) (list []upload.Input) {
	for _, path := range paths {
		input := upload.Input{Name: path, Open: func() (io.ReadCloser, error) {
			file, err := os.Open(path)
			return metered{file, bar}, err
		}}
		if path == "-" {
			input = upload.Input{Name: "standard input", Open: func() (io.ReadCloser, error) { return metered{io.NopCloser(stdin), bar}, nil }}
		}
		list = append(list, input)
	}
	return list
}
