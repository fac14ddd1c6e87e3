package apply

// A bisection sizes the steps through some writes, a few of which fail. A step that fails
// is halved, so a write is blamed only when it fails alone, after all those before it.
type bisection struct {
	// stride is the step while no write is under suspicion.
	stride int
	// suspects is how many of the next writes failed together.
	suspects int
	// clean is how many writes have passed since the last one was blamed.
	clean int
}

// next returns how many of the writes that are left to try together.
func (b *bisection) next(left int) int {
	if b.suspects > 0 {
		return min((b.suspects+1)/2, left)
	}
	return min(b.stride, left)
}

func (b *bisection) passed(n int) {
	b.clean += n
	if b.suspects == 0 {
		b.stride = max(b.stride, 2*n)
		return
	}
	b.suspects -= n
	if b.suspects == 0 {
		// These writes failed only together, and so may the next. Going back to long steps would be quadratic.
		b.stride, b.clean = b.clean/2+2, 0
	}
}

// failed reports whether the step was a single write, which is then to blame.
func (b *bisection) failed(n int) (alone bool) {
	if n > 1 {
		b.suspects = n
		return false
	}
	// The next fault is likely to be about as far off as this one was.
	*b = bisection{stride: b.clean/2 + 1}
	return true
}
