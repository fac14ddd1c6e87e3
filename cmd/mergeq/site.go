package main

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mergeq/service/pairing"
)

// site returns the addresses of the database and the queue, which package pairing records and compares.
// They are stored, so a change to their form makes every server seem to have moved.
func (f *backEndFlags) site(dir string, chosen databaseChoice) (pairing.Site, error) {
	machine, err := os.Hostname()
	if err != nil {
		return pairing.Site{}, err
	}
	var queueAddress, queueDir string
	if f.Kafka != "" {
		queueAddress = serversAddress(strings.Split(f.Kafka, ","), "", machine)
	} else {
		queueDir, err = filepath.Abs(dir)
		if err != nil {
			return pairing.Site{}, err
		}
		queueAddress = queueDir + " on " + machine
	}

	if chosen.isRemote() {
		servers, name, err := chosen.locate()
		if err != nil {
			return pairing.Site{}, err
		}
		return pairing.Site{Database: serversAddress(servers, "/"+name, machine), Queue: queueAddress}, nil
	}

	file, err := filepath.Abs(chosen.file)
	if err != nil {
		return pairing.Site{}, err
	}
	if f.Kafka == "" && filepath.Dir(file) == queueDir {
		// A folder that holds both the queue and the database is complete wherever it is, so its path is left out.
		return pairing.Site{Database: filepath.Base(file) + " in the data folder", Queue: "queue.db in the data folder"}, nil
	}
	return pairing.Site{Database: file + " on " + machine, Queue: queueAddress}, nil
}

// serversAddress joins some host:port in sorted order, and adds a suffix. If any of them is local,
// it adds the machine's name too, since localhost is another server on another machine.
func serversAddress(servers []string, suffix, machine string) string {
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
