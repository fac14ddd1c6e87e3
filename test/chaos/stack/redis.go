package stack

import (
	"context"

	"github.com/redis/go-redis/v9"

	"mergeq/test/harness"
)

// Redis is a private Redis server. It keeps nothing over a restart.
type Redis struct {
	*harness.Process
	client *redis.Client
}

func startRedis(ctx context.Context, dir string) (*Redis, error) {
	group, err := harness.StartRedis(ctx, dir, "")
	if err != nil {
		return nil, err
	}
	server := group.Servers[0]
	return &Redis{server, redis.NewClient(&redis.Options{Addr: server.Addr})}, nil
}

// Wipe removes every key, and leaves the connections open.
func (r *Redis) Wipe(ctx context.Context) error { return r.RollBack(ctx, nil) }

// Snapshot returns every key with its serialized value.
func (r *Redis) Snapshot(ctx context.Context) (map[string]string, error) {
	keys, err := r.client.Keys(ctx, "*").Result()
	snapshot := map[string]string{}
	for i := 0; err == nil && i < len(keys); i++ {
		snapshot[keys[i]], err = r.client.Dump(ctx, keys[i]).Result()
	}
	return snapshot, err
}

// RollBack returns to a snapshot in one step, as a failover to a stale replica does.
func (r *Redis) RollBack(ctx context.Context, snapshot map[string]string) error {
	_, err := r.client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.FlushAll(ctx)
		for key, value := range snapshot {
			tx.Restore(ctx, key, 0, value)
		}
		return nil
	})
	return err
}

func (r *Redis) catalogCopy(ctx context.Context) ([]byte, error) {
	return r.client.Get(ctx, "mergeq:catalog").Bytes()
}

func (r *Redis) close() error {
	r.Kill()
	return r.client.Close()
}
