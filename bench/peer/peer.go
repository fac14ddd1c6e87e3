// Package peer installs and runs the tools that mergeq is compared with. Each
// has a folder here, with a Maven POM or a pip requirements file that names it, and any code that drives it.
package peer

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	"mergeq/bench/rig"
	"mergeq/test/harness"
)

//go:embed camel clickhouse/*.* debezium spark
var sources embed.FS

// java returns a command that runs the peer, which it installs on first use.
func java(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	dir, err := installed(ctx, name, buildJava)
	if err != nil {
		return nil, err
	}
	// The parallel collector gives up short pauses for throughput.
	options := []string{"-Xms3g", "-Xmx3g", "-XX:+UseParallelGC", "-cp", classPath(dir)}
	return exec.CommandContext(ctx, "java", append(options, args...)...), nil
}

// python returns a command that runs one of the peer's scripts, in a virtual environment that it installs on first use.
func python(ctx context.Context, name, script string) (*exec.Cmd, error) {
	dir, err := installed(ctx, name, buildPython)
	if err != nil {
		return nil, err
	}
	return exec.CommandContext(ctx, filepath.Join(dir, "venv", "bin", "python"), filepath.Join(dir, script)), nil
}

// A builder fetches and compiles what a peer needs, in a folder that holds its sources.
type builder func(ctx context.Context, dir string) error

// installed returns the peer's folder, which it builds if it is missing.
func installed(ctx context.Context, name string, build builder) (string, error) {
	dir, err := home(name)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := install(ctx, name, dir, build); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, nil
}

// home is named after the peer's sources, so that a change installs it anew.
func home(name string) (string, error) {
	hash := sha256.New()
	paths, _ := fs.Glob(sources, name+"/*")
	for _, path := range paths {
		content, _ := sources.ReadFile(path) // Reading an embedded file cannot fail.
		hash.Write(content)
	}
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "mergeq", fmt.Sprintf("bench-%s-%x", name, hash.Sum(nil)[:6])), err
}

func install(ctx context.Context, name, dir string, build builder) error {
	slog.Info("installing", "peer", name, "folder", dir)
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	files, _ := fs.Sub(sources, name)
	if err := os.CopyFS(partial, files); err != nil {
		return err
	}
	if err := build(ctx, partial); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

func buildJava(ctx context.Context, dir string) error {
	if err := runIn(ctx, dir, "mvn", "--batch-mode", "--quiet", "--strict-checksums",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
		"-DincludeScope=runtime", "-DoutputDirectory=lib"); err != nil {
		return err
	}
	programs, _ := fs.Glob(os.DirFS(dir), "*.java")
	for _, program := range programs {
		// The two lints left out concern the peers' own jars.
		if err := runIn(ctx, dir, "javac", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none",
			"-cp", classPath(dir), program); err != nil {
			return err
		}
	}
	return nil
}

func buildPython(ctx context.Context, dir string) error {
	if err := runIn(ctx, dir, "python3", "-m", "venv", "venv"); err != nil {
		return err
	}
	return runIn(ctx, dir, filepath.Join(dir, "venv", "bin", "pip"), "install", "--quiet", "--requirement", "requirements.txt")
}

func runIn(ctx context.Context, dir, tool string, args ...string) error {
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir = dir
	_, err := harness.Run(cmd)
	return err
}

func classPath(dir string) string {
	return dir + string(os.PathListSeparator) + filepath.Join(dir, "lib", "*")
}

// jdbcFormats has each engine's JDBC URL, with a place for the host and the database.
//
// Left alone, the drivers of MySQL and MariaDB send a batch row by row. Connector/J can rewrite it as one statement,
// and maxPerformance is its makers' bundle of caches. MariaDB's driver has the server's bulk protocol instead.
// Neither pays for TLS.
var jdbcFormats = map[rig.Engine]string{
	rig.PostgreSQL: "jdbc:postgresql://%s",
	rig.MySQL: "jdbc:mysql://%s?rewriteBatchedStatements=true&useConfigs=maxPerformance" +
		"&connectionTimeZone=UTC&sslMode=DISABLED&allowPublicKeyRetrieval=true",
	rig.MariaDB: "jdbc:mariadb://%s?useBulkStmts=true&useServerPrepStmts=true&connectionTimeZone=UTC",
}

// jdbc returns the database's address as JDBC takes it.
func jdbc(db rig.Database) (address, user, password string, err error) {
	parsed, err := url.Parse(db.URL)
	if err != nil {
		return "", "", "", err
	}
	password, _ = parsed.User.Password()
	return fmt.Sprintf(jdbcFormats[db.Engine], parsed.Host+parsed.Path), parsed.User.Username(), password, nil
}
