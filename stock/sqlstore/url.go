package sqlstore

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
)

const (
	useURL         = "use postgres://user:password@host:port/database, mysql://user:password@host:port/database, sqlite:PATH or a file's path"
	connectTimeout = 10 * time.Second

	// The busy timeout is short because the store tries again by itself. SQLite's own pauses grow to 100 ms, and a
	// process that looks so seldom hardly ever finds the lock free while another one is selling. Only macOS heeds fullfsync.
	sqliteSettings = "_pragma=busy_timeout(50)&_pragma=synchronous(full)&_pragma=fullfsync(on)&_pragma=cache_size(-16384)&_txlock=immediate"
)

var (
	schemePattern = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*)://`)
	// notAPath matches the start of a mistyped URL, or of a driver's own connection string.
	notAPath = regexp.MustCompile(`^[^/\\]*[:=@]|://`)
	// strayPassword matches a URL, after its scheme, in which a password would be taken for a host, a user or a database,
	// which errors quote: it has an unescaped delimiter, or is a parameter that no ? comes before.
	strayPassword = regexp.MustCompile(`(?is)[/?#@].*@|^[^?]*[&;/\s]password\s*=`)
)

// target is a database that has not been dialled yet.
type target struct {
	dialect   Dialect
	connector driver.Connector
	file      string // SQLite's
}

// parseURL passes on no parser's error, since they quote what they were given.
func parseURL(text string) (target, error) {
	if scheme, path, _ := strings.Cut(text, ":"); strings.EqualFold(scheme, "sqlite") && !strings.HasPrefix(path, "//") {
		return sqliteTarget(path)
	}
	scheme, rest := "sqlite", text
	if match := schemePattern.FindStringSubmatch(text); match != nil {
		scheme, rest = strings.ToLower(match[1]), text[len(match[0]):]
	}
	var parse func(string) (target, error)
	switch scheme {
	case "sqlite":
		if notAPath.MatchString(rest[len(filepath.VolumeName(rest)):]) {
			return target{}, errors.New("sqlstore: the URL is neither of a known form nor a plain path; " + useURL)
		}
		return sqliteTarget(rest)
	case "postgres", "postgresql":
		parse = postgresTarget
	case "mysql":
		parse = mysqlTarget
	default:
		return target{}, fmt.Errorf("sqlstore: the URL has the unknown scheme %q; %s", scheme, useURL)
	}
	if strayPassword.MatchString(rest) {
		return target{}, malformed(scheme)
	}
	return parse(scheme + "://" + rest)
}

func malformed(scheme string) error {
	return fmt.Errorf("sqlstore: the URL is malformed, or has a bad parameter; use %s://user:password@host:port/database?name=value, "+
		"and percent-encode any @ / ? # or %% within a part", scheme)
}

func sqliteTarget(path string) (target, error) {
	switch {
	case path == "":
		return target{}, errors.New("sqlstore: the URL is empty, or names no file; " + useURL)
	case path == ":memory:":
		return target{}, errors.New("sqlstore: SQLite in memory would lose its sales; name a file")
	case strings.ContainsAny(path, "?\x00"):
		return target{}, errors.New("sqlstore: a SQLite path takes no parameters and no NUL; for settings of your own, use sqlstore.New")
	}
	// Connections are made later too, perhaps from another working directory.
	file, err := filepath.Abs(path)
	if err != nil {
		return target{}, fmt.Errorf("sqlstore: find the SQLite file: %w", err)
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(file), "/"), RawQuery: sqliteSettings}
	connector, err := sqlite.NewConnector(uri.String())
	return target{dialect: SQLite, connector: connector, file: file}, err
}

func postgresTarget(text string) (target, error) {
	config, err := pgx.ParseConfig(text)
	if err != nil {
		return target{}, malformed("postgres")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	return target{dialect: PostgreSQL, connector: stdlib.GetConnector(*config)}, nil
}

func mysqlTarget(text string) (target, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || len(u.Path) < len("/x") || u.Fragment != "" {
		return target{}, malformed("mysql")
	}
	for parameter := range strings.SplitSeq(strings.ToLower(u.RawQuery), "&") {
		// The driver would send the first to the server as SET password, and panics at the second.
		if name, _, _ := strings.Cut(parameter, "="); name == "password" || name == "strict" {
			return target{}, malformed("mysql")
		}
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	config, err := mysql.ParseDSN("tcp(" + address + ")/?" + strings.ReplaceAll(u.RawQuery, "/", "%2F"))
	if err != nil {
		return target{}, malformed("mysql")
	}
	config.User, config.DBName = u.User.Username(), u.Path[1:]
	config.Passwd, _ = u.User.Password()
	config.Timeout = cmp.Or(config.Timeout, connectTimeout)
	config.Logger = &mysql.NopLogger{} // it would print a line for each broken connection
	// A process that freezes, or is cut off, must not keep an item locked for the default of eight hours.
	params := map[string]string{"wait_timeout": strconv.Itoa(int(abandonedAfter.Seconds()))}
	maps.Copy(params, config.Params)
	config.Params = params
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return target{}, malformed("mysql")
	}
	return target{dialect: MySQL, connector: connector}, nil
}
