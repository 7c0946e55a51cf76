package sqltest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// The driver would print a line for every connection that a test cuts.
func init() { _ = mysql.SetLogger(&mysql.NopLogger{}) }

func mysqlDSN(addr, database string) string {
	return "tester:" + Password + "@tcp(" + addr + ")/" + database + "?tls=false"
}

func mysqlURL(addr, database string) string {
	return "mysql://tester:" + Password + "@" + addr + "/" + database + "?tls=false"
}

func mysqlCommands(t testing.TB, program, dir, port string) (initialize, serve *exec.Cmd) {
	t.Helper()
	users := filepath.Join(dir, "users.sql")
	check(t, os.WriteFile(users, []byte(
		"CREATE USER IF NOT EXISTS tester@'127.0.0.1' IDENTIFIED BY '"+Password+"';\nGRANT ALL ON *.* TO tester@'127.0.0.1' WITH GRANT OPTION;\n"), 0o600))

	// --no-defaults must come first. A server deletes the temporary tables that it finds, so it gets its own tmpdir.
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--skip-name-resolve"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	serve = exec.Command(program, slices.Concat(common, []string{
		"--bind-address=127.0.0.1", "--port=" + port, "--socket=socket", "--loose-mysqlx=OFF", "--init-file=" + users,
		"--max-connections=300", "--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0",
	})...)

	version, err := exec.Command(program, "--version").Output()
	check(t, err)
	if bytes.Contains(version, []byte("MariaDB")) {
		installer := filepath.Join(filepath.Dir(program), "../bin/mariadb-install-db") // the server may be in sbin
		return exec.Command(installer, append(common, "--skip-test-db")...), serve
	}
	return exec.Command(program, append(common, "--initialize-insecure")...), serve
}
