package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/cli/terminal"
	"mergeq/client"
)

type rejectsCommand struct {
	remote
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

// keyed picks the rejects of one row.
type keyed struct {
	Key []string `sep:"none" placeholder:"VALUE" help:"Only the rejects of the row with this key. Repeat it for a composite key."`
}

type listRejects struct {
	named
	keyed
	Limit int `placeholder:"N" help:"At most so many (default: 100)."`
	After int `placeholder:"ID" help:"Begin after this reject."`
}

func (c *listRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	var page struct {
		Rejects []struct {
			ID        int64          `json:"id"`
			Partition int            `json:"partition"`
			Offset    int64          `json:"offset"`
			Write     jsontext.Value `json:"write"`
			Error     string         `json:"error"`
		} `json:"rejects"`
		Next   string `json:"next"`
		Count  int64  `json:"count"`
		LastID int64  `json:"last_id"`
	}
	request := c.to(http.MethodGet, "/rejects").Where(query("limit", c.Limit, "cursor", c.After, "key", c.Key))
	return parent.show(ctx, console, request, &page, func() error {
		if len(page.Rejects) == 0 {
			return console.say("There are no rejects.")
		}
		out := terminal.Table{{"ID", "RECORD", "WRITE", "ERROR"}}
		for _, r := range page.Rejects {
			out.Add(r.ID, fmt.Sprintf("%d:%d", r.Partition, r.Offset), r.Write, r.Error)
		}
		err := out.Print(console.Out)
		if page.Count > 0 {
			console.remark("%s in all. To settle no later one, give --through %d.", terminal.Count(page.Count, "reject"), page.LastID)
		}
		if page.Next != "" {
			console.remark("There are more: give --after %s.", page.Next)
		}
		return err
	})
}

// chosen is one reject, or many of a table's.
type chosen struct {
	named
	ID      int64  `arg:"" optional:"" help:"The reject."`
	All     bool   `help:"Every reject that the table has now."`
	Through *int64 `placeholder:"ID" help:"Every reject up to this one, as the list printed it."`
}

// request returns the request for the chosen rejects. One for many names the last, so
// that those which are set aside while it is on its way are left alone.
func (c *chosen) request(ctx context.Context, server *client.Client, method, action string, key []string) (client.Request, error) {
	many := c.All || c.Through != nil || key != nil
	if many == (c.ID != 0) {
		return client.Request{}, usageError("give a table, and either a reject's id or a flag such as --all or --through")
	}
	if !many {
		return c.to(method, fmt.Sprint("/rejects/", c.ID, action)), nil
	}
	through := c.Through
	if through == nil {
		var page struct {
			LastID *int64 `json:"last_id"`
		}
		if _, err := server.Call(ctx, c.to(http.MethodGet, "/rejects").Where(query("limit", 1)), &page); err != nil {
			return client.Request{}, err
		}
		through = page.LastID
	}
	parameters := query("key", key)
	// A server of an earlier release neither gives an ID nor takes one.
	if through != nil {
		parameters.Set("through", fmt.Sprint(*through))
	}
	return c.to(method, "/rejects"+action).Where(parameters), nil
}

type retryRejects struct {
	chosen
	Write string `placeholder:"JSON" help:"The corrected write."`
}

func (c *retryRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	if c.ID == 0 && c.Write != "" {
		return usageError("--write corrects one reject: give its id")
	}
	request, err := c.request(ctx, parent.client, http.MethodPost, "/retry", nil)
	if err != nil {
		return err
	}
	var retried client.RetryResult
	err = parent.show(ctx, console, request.With([]byte(c.Write)), &retried, func() error {
		return console.say("Retried %s.", terminal.Count(retried.Retried, "reject"))
	})
	if err == nil && retried.Rejected > 0 {
		return &exitError{error: fmt.Errorf("%s failed again", terminal.Count(retried.Rejected, "write")), code: exitInvalid}
	}
	return err
}

type discardRejects struct {
	chosen
	keyed
}

func (c *discardRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	request, err := c.request(ctx, parent.client, http.MethodDelete, "", c.Key)
	if err != nil {
		return err
	}
	answer := struct {
		Discarded int64 `json:"discarded"`
	}{1} // The answer for one reject is empty.
	return parent.show(ctx, console, request, &answer, func() error {
		return console.say("Discarded %s.", terminal.Count(answer.Discarded, "reject"))
	})
}
