package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"mergeq/internal/terminal"
	"mergeq/service/updater"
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
    mergeq rejects discard orders --all`
}

type listRejects struct {
	named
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
		Next string `json:"next"`
	}
	return parent.show(ctx, console, c.to(http.MethodGet, "/rejects").Where(query("limit", c.Limit, "cursor", c.After)), &page, func() error {
		if len(page.Rejects) == 0 {
			return console.say("There are no rejects.")
		}
		out := terminal.Table{{"ID", "RECORD", "WRITE", "ERROR"}}
		for _, r := range page.Rejects {
			out.Add(r.ID, fmt.Sprintf("%d:%d", r.Partition, r.Offset), r.Write, r.Error)
		}
		err := out.Print(console.Out)
		if page.Next != "" {
			console.remark("There are more: give --after %s.", page.Next)
		}
		return err
	})
}

// chosen is one reject, or all of a table's.
type chosen struct {
	named
	ID  int64 `arg:"" optional:"" help:"The reject."`
	All bool  `help:"Every reject of the table."`
}

func (c *chosen) Validate() error {
	if c.All == (c.ID != 0) {
		return errors.New("give a table, and either a reject's id or --all")
	}
	return c.named.Validate()
}

func (c *chosen) route() string {
	if c.All {
		return "/rejects"
	}
	return fmt.Sprint("/rejects/", c.ID)
}

type retryRejects struct {
	chosen
	Write string `placeholder:"JSON" help:"The corrected write."`
}

func (c *retryRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	if c.All && c.Write != "" {
		return usageError("--write corrects one reject: give its id in place of --all")
	}
	var retried updater.Retried
	err := parent.show(ctx, console, c.to(http.MethodPost, c.route()+"/retry").With([]byte(c.Write)), &retried, func() error {
		return console.say("Retried %s.", terminal.Count(retried.Retried, "reject"))
	})
	if err == nil && retried.Rejected > 0 {
		return &exitError{error: fmt.Errorf("%s failed again", terminal.Count(retried.Rejected, "write")), code: exitInvalid}
	}
	return err
}

type discardRejects struct{ chosen }

func (c *discardRejects) Run(ctx context.Context, console *Console, parent *rejectsCommand) error {
	answer := struct {
		Discarded int64 `json:"discarded"`
	}{1} // The answer for one reject is empty.
	return parent.show(ctx, console, c.to(http.MethodDelete, c.route()), &answer, func() error {
		return console.say("Discarded %s.", terminal.Count(answer.Discarded, "reject"))
	})
}
