package peer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"mergeq/bench/rig"
)

// A worker is a peer's process that reads a job from each line of its input, and answers with the nanoseconds that
// it took. It lasts for all trials, so that they find it warm.
type worker struct {
	jobs    io.Writer
	results *bufio.Reader
}

func startWorker(r *rig.Rig, cmd *exec.Cmd) (worker, error) {
	cmd.Dir = r.Dir
	jobs, jobsErr := cmd.StdinPipe()
	results, resultsErr := cmd.StdoutPipe()
	if err := errors.Join(jobsErr, resultsErr); err != nil {
		return worker{}, err
	}
	_, err := r.Start(cmd)
	return worker{jobs: jobs, results: bufio.NewReader(results)}, err
}

func (w worker) time(job string) (took time.Duration, err error) {
	if _, err := fmt.Fprintln(w.jobs, job); err != nil {
		return 0, err
	}
	if _, err := fmt.Fscanln(w.results, &took); err != nil {
		return 0, fmt.Errorf("read the peer's result: %w", err)
	}
	return took, nil
}
