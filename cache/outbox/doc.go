// Package outbox makes a cache invalidation part of the SQL transaction that calls for it.
//
// Writing to the database and then invalidating leaves the old value cached if the process dies between the two. Here
// the invalidation is a row that commits or rolls back with the write. [Outbox.Do] delivers its rows as soon as it has
// committed, and a relay, [Outbox.Run], delivers whatever is left in the table. Each is delivered at least once.
//
// It works on SQLite, PostgreSQL, MySQL and MariaDB through database/sql, and imports no driver.
package outbox
