package main

import (
	"context"
	"database/sql"
	"errors"
	"regexp"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
	_ "modernc.org/sqlite"             // registers "sqlite"

	"github.com/redlatch/redlatch/lock"
)

const (
	createTable = `CREATE TABLE IF NOT EXISTS fencing_accounts
		(id BIGINT PRIMARY KEY, balance BIGINT NOT NULL, fence BIGINT NOT NULL, version BIGINT NOT NULL)`
	createRow = `INSERT INTO fencing_accounts SELECT 1, 0, 0, 0 FROM (SELECT 1) AS one
		WHERE NOT EXISTS (SELECT * FROM fencing_accounts WHERE id = 1)`

	// MySQL counts only the rows that an UPDATE has changed, so each one changes version.
	raiseFence   = `UPDATE fencing_accounts SET fence = $1, version = version + 1 WHERE id = 1 AND fence <= $2`
	readBalance  = `SELECT balance FROM fencing_accounts WHERE id = 1`
	writeBalance = `UPDATE fencing_accounts SET balance = $1, fence = $2, version = version + 1 WHERE id = 1 AND fence <= $3`
)

var numberedParameter = regexp.MustCompile(`\$\d`)

type sqlAccount struct {
	db    *sql.DB
	mysql bool
}

func openSQLAccount(ctx context.Context, driver, dsn string) (sqlAccount, error) {
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return sqlAccount{}, err
	}
	for _, statement := range []string{createTable, createRow} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return sqlAccount{}, errors.Join(err, db.Close())
		}
	}
	return sqlAccount{db: db, mysql: driver == "mysql"}, nil
}

// read raises the fence first, so that no earlier holder can write after it.
func (a sqlAccount) read(ctx context.Context, token int64) (balance int64, err error) {
	if err = a.update(ctx, raiseFence, token, token); err == nil {
		err = a.db.QueryRowContext(ctx, readBalance).Scan(&balance)
	}
	return balance, err
}

func (a sqlAccount) write(ctx context.Context, token, balance int64) error {
	return a.update(ctx, writeBalance, balance, token, token)
}

func (a sqlAccount) update(ctx context.Context, statement string, args ...any) error {
	if a.mysql {
		statement = numberedParameter.ReplaceAllString(statement, "?")
	}
	result, err := a.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	rows, err := result.RowsAffected()
	if err == nil && rows == 0 {
		return lock.ErrStaleToken
	}
	return err
}
