package sqltest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

func postgresDSN(addr, database string) string {
	return "postgres://tester:" + Password + "@" + addr + "/" + cmp.Or(database, "postgres") + "?sslmode=disable"
}

func postgresCommands(t testing.TB, program, dir, port string) (initialize, serve *exec.Cmd) {
	t.Helper()
	data, password := filepath.Join(dir, "data"), filepath.Join(dir, "password")
	check(t, os.WriteFile(password, []byte(Password), 0o644))
	initialize = exec.Command(filepath.Join(filepath.Dir(program), "initdb"), "--pgdata", data, "--username", "tester",
		"--pwfile", password, "--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	serve = exec.Command(program, "-D", data, "-p", port, "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
		"-c", "fsync=off", "-c", "max_connections=300")
	check(t, leaveRoot(dir, initialize, serve)) // PostgreSQL refuses to run as root
	return initialize, serve
}
