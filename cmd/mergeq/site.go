package main

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mergeq/database/postgres"
	"mergeq/service/pairing"
)

// site returns the addresses of the database and the queue, as the pairing records them.
func (b *backEnds) site(dir string) (pairing.Site, error) {
	machine, err := os.Hostname()
	if err != nil {
		return pairing.Site{}, err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return pairing.Site{}, err
	}
	site := pairing.Site{Queue: dir + " on " + machine}
	if b.Kafka != "" {
		site.Queue = serverList(strings.Split(b.Kafka, ","), "", machine)
	}
	if b.usesPostgres() {
		servers, database, err := postgres.Locate(b.Database)
		site.Database = serverList(servers, "/"+database, machine)
		return site, err
	}
	file, err := filepath.Abs(b.sqlitePath(dir))
	if b.Kafka == "" && filepath.Dir(file) == dir {
		// A folder that holds both is whole wherever it is, so it can move without a wait.
		return pairing.Site{Database: filepath.Base(file) + " in the data folder", Queue: "queue.db in the data folder"}, err
	}
	site.Database = file + " on " + machine
	return site, err
}

// serverList spells some host:port in one order, with the machine's name if any is local to it.
func serverList(servers []string, suffix, machine string) string {
	for i := range servers {
		servers[i] = strings.TrimSpace(servers[i])
	}
	slices.Sort(servers)
	servers = slices.Compact(servers)
	address := strings.Join(servers, ",") + suffix
	if slices.ContainsFunc(servers, isLocal) {
		return address + " on " + machine
	}
	return address
}

// isLocal reports whether a server is on loopback or a Unix socket.
func isLocal(server string) bool {
	if _, bare, found := strings.Cut(server, "://"); found { // A broker may be named with its protocol.
		server = bare
	}
	host, _, err := net.SplitHostPort(server)
	if err != nil {
		host = server
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return host == "" || strings.EqualFold(host, "localhost") || filepath.IsAbs(host)
}
