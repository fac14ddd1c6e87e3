package httpapi

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mergeq/client"
	"mergeq/service/catalog"
)

func (a *API) getDepth(c *call) error {
	stream, err := c.feedingStream()
	if err != nil {
		return err
	}
	return c.ok(c.depths([]*catalog.Stream{stream})[0])
}

func (a *API) listDepths(c *call) error {
	return c.ok(client.DepthList{Tables: c.depths(c.activeStreams())})
}

// depths returns the depth of each stream, as the call's token may see it.
func (c *call) depths(streams []*catalog.Stream) []client.Depth {
	depths := c.api.Service.Inspect.Depths(c.ctx, streams)
	for i, stream := range streams {
		if stream.Shared == nil {
			continue
		}
		depth := &depths[i]
		depth.Stream = stream.Name
		depth.Tables = c.knownTables(stream)
		if depth.LastError != nil && !c.token.Reaches(stream.Name) {
			depth.LastError = new(hiddenFailure(stream.Name))
		}
	}
	return depths
}

// getActivity gives the dashboard the few counters that it draws, at a fraction of a scrape's cost.
func (a *API) getActivity(c *call) error {
	activity := client.Activity{Server: a.Metrics.ServerID}
	for _, stream := range c.activeStreams() {
		totals := a.Metrics.Totals(stream.Name)
		activity.Tables = append(activity.Tables, client.TableActivity{
			Table:    stream.Name,
			Accepted: a.Service.Intake.Accepted(stream.Name),
			Merged:   totals.Merged(),
			Rows:     totals.Rows.Total(),
		})
	}
	return c.ok(activity)
}

func (a *API) getMetrics(c *call) error {
	wholeServer := !c.token.Limited()
	gatherer := a.Metrics.Scrape(c.ctx, a.Service, c.activeStreams(), wholeServer)
	return c.delegate(promhttp.HandlerFor(gatherer, promhttp.HandlerOpts{}))
}

func (a *API) checkHealth(c *call) error { return c.ok(client.Health{Status: "ok"}) }

// checkReadiness does not tell the caller why the server is not ready, since it needs no token.
func (a *API) checkReadiness(c *call) error {
	if err := a.Service.Ready(c.ctx); err != nil {
		a.Log.Debug("not ready", "error", err)
		return errors.New("the queue cannot take writes")
	}
	return c.ok(client.Health{Status: "ready"})
}
