// Package sqlstore keeps a shelf's items and sales in SQLite, PostgreSQL, MySQL or MariaDB. A [Store] is a [stock.Store].
//
// A sale counts once it is committed here, and the database is the last guard against selling a unit twice, whatever
// Redis has lost. docs/sqlstore.md has the tables, and how to query them.
package sqlstore
