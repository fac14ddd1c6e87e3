package peer

import (
	"context"
	"net"

	"mergeq/bench/rig"
	"mergeq/test/harness"
)

// StartCamel runs an HTTP bridge to Kafka until the rig is taken apart, and
// returns its URL. It takes POST /{namespace}/{table}/writes.
//
// Camel stands in for Strimzi Kafka Bridge, which could not be installed by
// name. Both put Vert.x in front of Kafka's Java producer and make a record of
// each write; Camel is spared parsing the JSON.
func StartCamel(ctx context.Context, r *rig.Rig) (string, error) {
	address, err := harness.FreeAddr()
	if err != nil {
		return "", err
	}
	host, port, _ := net.SplitHostPort(address)
	cmd, err := java(ctx, "camel", "Bridge", host, port, r.Kafka)
	if err != nil {
		return "", err
	}
	bridge, err := r.Start(cmd)
	if err != nil {
		return "", err
	}
	url := "http://" + address
	return url, bridge.AwaitHTTP(ctx, url+"/readyz")
}
