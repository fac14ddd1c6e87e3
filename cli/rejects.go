package cli

import (
	"context"
	"fmt"

	"mergeq/cli/terminal"
	"mergeq/client"
)

type rejectsCommand struct {
	clientFlags
	List    listRejects    `cmd:"" default:"withargs" help:"List a table's rejects, oldest first. This is the default."`
	Retry   retryRejects   `cmd:"" help:"Apply a reject again, or a correction in its place."`
	Discard discardRejects `cmd:"" help:"Drop a reject for good."`
}

func (*rejectsCommand) Help() string {
	return `Examples:

    mergeq rejects orders
    mergeq rejects retry orders 7 --write '{"id": 12, "customer": 3}'
    mergeq rejects discard orders --through 32
    mergeq rejects discard orders --key 12`
}

// rejectKeyFlag picks the rejects of one row.
type rejectKeyFlag struct {
	Key []string `sep:"none" placeholder:"VALUE" help:"Only the rejects of the row with this key. Repeat it for a composite key."`
}

type listRejects struct {
	tableArg
	rejectKeyFlag
	Limit int64 `placeholder:"N" help:"At most so many (default: 100)."`
	After int64 `placeholder:"ID" help:"Begin after this reject."`
}

func (c *listRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	answer, err := parent.client.Rejects(ctx, c.Table, client.RejectQuery{Key: c.Key, Limit: c.Limit, After: c.After})
	if err != nil {
		return err
	}
	if parent.JSON {
		return console.printJSON(answer.JSON)
	}
	page := answer.Value
	if len(page.Rejects) == 0 {
		return console.printLine("There are no rejects.")
	}

	out := terminal.Table{{"ID", "RECORD", "WRITE", "ERROR"}}
	for _, r := range page.Rejects {
		out.Add(r.ID, fmt.Sprintf("%d:%d", r.Partition, r.Offset), r.Write, r.Error)
	}
	if err := out.Print(console.Out); err != nil {
		return err
	}
	if page.Count > 0 && page.LastID != nil {
		console.printNote("%s in all. To settle no later one, give --through %d.", terminal.Count(page.Count, "reject"), *page.LastID)
	}
	if page.Next != nil {
		console.printNote("There are more: give --after %s.", *page.Next)
	}
	return nil
}

// A rejectSelection is the arguments that select one reject, or many of a table's.
type rejectSelection struct {
	tableArg
	ID      int64  `arg:"" optional:"" help:"The reject."`
	All     bool   `help:"Every reject that the table has now."`
	Through *int64 `placeholder:"ID" help:"Every reject up to this one, as the list printed it."`
}

// check refuses a selection that names both one reject and many, or neither. byKey says that --key is given.
func (s *rejectSelection) check(byKey bool) error {
	one := s.ID != 0
	many := s.All || s.Through != nil || byKey
	if one == many {
		return usageError("give a table, and either a reject's id or a flag such as --all or --through")
	}
	return nil
}

// lastID returns the ID at which a selection of many rejects ends. Without --through, that is the table's last reject
// now, so that those which are set aside meanwhile are left alone. It is nil if the server's release has no such bound.
func (s *rejectSelection) lastID(ctx context.Context, server *client.Client) (*int64, error) {
	if s.Through != nil {
		return s.Through, nil
	}
	answer, err := server.Rejects(ctx, s.Table, client.RejectQuery{Limit: 1})
	if err != nil {
		return nil, err
	}
	return answer.Value.LastID, nil
}

type retryRejects struct {
	rejectSelection
	Write string `placeholder:"JSON" help:"The corrected write."`
}

func (c *retryRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	if c.ID == 0 && c.Write != "" {
		return usageError("--write corrects one reject: give its id")
	}
	if err := c.check(false); err != nil {
		return err
	}
	answer, err := c.retry(ctx, parent.client)
	if err != nil {
		return err
	}

	if parent.JSON {
		err = console.printJSON(answer.JSON)
	} else {
		err = console.printLine("%s", describeRetry(answer.Value))
	}
	if err != nil {
		return err
	}
	if answer.Value.Rejected > 0 {
		return invalidInput(fmt.Errorf("%s failed again", terminal.Count(answer.Value.Rejected, "write")))
	}
	return nil
}

func describeRetry(result client.RetryResult) string {
	retried := "Retried " + terminal.Count(result.Retried, "reject")
	switch result.Rejected {
	case 0:
		return retried + "."
	case result.Writes:
		return retried + ", and none succeeded."
	default:
		return retried + ", and " + terminal.Count(result.Writes-result.Rejected, "write") + " succeeded."
	}
}

func (c *retryRejects) retry(ctx context.Context, server *client.Client) (client.Answer[client.RetryResult], error) {
	if c.ID != 0 {
		return server.RetryReject(ctx, c.Table, c.ID, []byte(c.Write))
	}
	through, err := c.lastID(ctx, server)
	if err != nil {
		return client.Answer[client.RetryResult]{}, err
	}
	return server.RetryRejects(ctx, c.Table, through)
}

type discardRejects struct {
	rejectSelection
	rejectKeyFlag
}

func (c *discardRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	if err := c.check(c.Key != nil); err != nil {
		return err
	}
	answer, err := c.discard(ctx, parent.client)
	if err != nil {
		return err
	}
	if parent.JSON {
		return console.printJSON(answer.JSON)
	}
	return console.printLine("Discarded %s.", terminal.Count(answer.Value.Discarded, "reject"))
}

func (c *discardRejects) discard(ctx context.Context, server *client.Client) (client.Answer[client.DiscardResult], error) {
	var none client.Answer[client.DiscardResult]
	if c.ID != 0 {
		if err := server.DiscardReject(ctx, c.Table, c.ID); err != nil {
			return none, err
		}
		// The server's answer for one reject has no body.
		return client.Answer[client.DiscardResult]{Value: client.DiscardResult{Discarded: 1}}, nil
	}
	through, err := c.lastID(ctx, server)
	if err != nil {
		return none, err
	}
	return server.DiscardRejects(ctx, c.Table, through, c.Key)
}
