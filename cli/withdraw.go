package cli

import (
	"context"

	"mergeq/client"
)

// withdrawFlags are those of "tables withdraw" and "streams withdraw".
type withdrawFlags struct {
	tableArg
	Purge bool `help:"Also erase its queue, rejects, idempotency keys and history, even if it is withdrawn already."`
	Force bool `help:"With --purge, erase even the writes that have not been applied."`
}

type withdrawFunc func(ctx context.Context, name string, options client.WithdrawOptions) error

// withdraw makes the request, and says what was done. remark follows that.
func (f *withdrawFlags) withdraw(ctx context.Context, console *Console, asJSON bool, request withdrawFunc, remark string) error {
	if f.Force && !f.Purge {
		return usageError("--force goes with --purge")
	}
	if err := request(ctx, f.Table, client.WithdrawOptions{Purge: f.Purge, Force: f.Force}); err != nil {
		return err
	}
	switch {
	case asJSON:
		return console.printJSON(nil)
	case f.Purge:
		return console.printLine("Withdrew %s, and erased its queue, rejects, idempotency keys and history.%s", f.Table, remark)
	default:
		return console.printLine("Withdrew %s.%s", f.Table, remark)
	}
}
