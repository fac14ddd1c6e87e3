package harness

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"
)

const masterName = "main"

// A RedisGroup is one or more private Redis servers that act as one. None keeps data over a restart.
type RedisGroup struct {
	// URL reaches the group, in the form that offsetstore/redis takes.
	URL string
	// Servers hold the data. Under Sentinel, the first starts as the master.
	Servers []*Daemon
	// Sentinels is empty in the other modes.
	Sentinels []*Daemon
}

// StartRedis starts one server. The password may be empty, and must need no escaping.
func StartRedis(ctx context.Context, dir, password string) (*RedisGroup, error) {
	return startRedisGroup(func(g *RedisGroup) error {
		server, err := g.add(ctx, dir, fmt.Sprintf("requirepass %q", password))
		if err != nil {
			return err
		}
		g.URL = "redis://" + server.Addr
		if password != "" {
			g.URL = "redis://:" + password + "@" + server.Addr
		}
		return nil
	})
}

// StartRedisSentinel starts a master, a replica, and a sentinel that is ready to fail over.
func StartRedisSentinel(ctx context.Context, dir string) (*RedisGroup, error) {
	return startRedisGroup(func(g *RedisGroup) error {
		master, err := g.add(ctx, dir, "repl-diskless-sync-delay 0")
		if err != nil {
			return err
		}
		replica, err := g.add(ctx, dir, "repl-diskless-sync-delay 0", "replicaof 127.0.0.1 "+port(master.Addr))
		if err != nil {
			return err
		}
		if err := awaitReply(ctx, replica, "master_link_status:up", "info", "replication"); err != nil {
			return err
		}
		return g.addSentinel(ctx, dir, master)
	})
}

// StartRedisCluster starts three masters that share the slots.
func StartRedisCluster(ctx context.Context, dir string) (*RedisGroup, error) {
	return startRedisGroup(func(g *RedisGroup) error {
		for range 3 {
			bus, err := FreeAddr()
			if err != nil {
				return err
			}
			if _, err := g.add(ctx, dir, "cluster-enabled yes", "cluster-port "+port(bus)); err != nil {
				return err
			}
		}
		g.URL = "redis://" + g.Servers[0].Addr + "?mode=cluster&addr=" + strings.Join(addrs(g.Servers[1:]), "&addr=")
		return g.formCluster(ctx)
	})
}

// Kill kills every server and sentinel.
func (g *RedisGroup) Kill() {
	killAll(g.Sentinels)
	killAll(g.Servers)
}

// startRedisGroup has build start the servers, and kills those that it started if it fails.
func startRedisGroup(build func(*RedisGroup) error) (*RedisGroup, error) {
	g := &RedisGroup{}
	if err := build(g); err != nil {
		g.Kill()
		return nil, err
	}
	return g, nil
}

// add starts one more server that holds data.
func (g *RedisGroup) add(ctx context.Context, dir string, config ...string) (*Daemon, error) {
	server, err := newRedis(filepath.Join(dir, fmt.Sprint("redis-", len(g.Servers))), nil, append(config, `save ""`))
	if err != nil {
		return nil, err
	}
	g.Servers = append(g.Servers, server)
	return server, server.Start(ctx)
}

func (g *RedisGroup) addSentinel(ctx context.Context, dir string, master *Daemon) error {
	sentinel, err := newRedis(filepath.Join(dir, "sentinel"), []string{"--sentinel"}, []string{
		"sentinel monitor " + masterName + " 127.0.0.1 " + port(master.Addr) + " 1",
		"sentinel down-after-milliseconds " + masterName + " 2000",
		"sentinel failover-timeout " + masterName + " 5000",
	})
	if err != nil {
		return err
	}
	g.Sentinels = append(g.Sentinels, sentinel)
	g.URL = "redis://" + sentinel.Addr + "?mode=sentinel&master_name=" + masterName
	if err := sentinel.Start(ctx); err != nil {
		return err
	}
	return awaitReply(ctx, sentinel, "master-link-status ok", "sentinel", "replicas", masterName)
}

func (g *RedisGroup) formCluster(ctx context.Context) error {
	args := append([]string{"--cluster-yes", "--cluster", "create"}, addrs(g.Servers)...)
	if _, err := Run(exec.CommandContext(ctx, "redis-cli", args...)); err != nil {
		return fmt.Errorf("form a Redis cluster: %w", err)
	}
	for _, server := range g.Servers {
		if err := awaitReply(ctx, server, "cluster_state:ok", "cluster", "info"); err != nil {
			return err
		}
	}
	return nil
}

// newRedis writes the configuration of a server that is not running yet.
func newRedis(dir string, flags, config []string) (*Daemon, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	config = append(config, "bind 127.0.0.1", "port "+port(addr))
	if err := writeConfig(filepath.Join(dir, "redis.conf"), strings.Join(config, "\n")); err != nil {
		return nil, err
	}
	return &Daemon{
		Addr:    addr,
		logPath: filepath.Join(dir, "server.log"),
		command: func() *exec.Cmd {
			cmd := exec.Command("redis-server", append([]string{"./redis.conf"}, flags...)...)
			cmd.Dir = dir
			return cmd
		},
		awaitReady: readyWhenLogged(`Ready to accept connections|\+monitor master`),
	}, nil
}

// awaitReply repeats a command until its reply, as text, contains want.
func awaitReply(ctx context.Context, server *Daemon, want string, command ...any) error {
	conn := redis.NewClient(&redis.Options{Addr: server.Addr, Protocol: 2})
	err := Until(ctx, want+" from Redis at "+server.Addr, func() bool {
		return strings.Contains(fmt.Sprint(conn.Do(ctx, command...).Val()), want)
	})
	return errors.Join(err, conn.Close())
}
