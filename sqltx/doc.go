// Package sqltx makes a database change and its message happen together, and makes the message take effect once.
//
// On the sending side, [Log.Send] runs your work in a database transaction. Consumers get the message if that
// transaction commits, and never otherwise. If the sender crashes, the broker asks another producer of the group what
// happened, and [Log.Check] answers from the database.
//
// On the consuming side, [Log.Once] runs your work in a database transaction too. If the message is delivered again,
// the work does not run again.
//
// Both sides write one small record for each message, in the same transaction as your work. [Log.CreateTables] creates
// the tables for these records, and [Log.Prune] deletes old ones. Each side uses its own database, and either side can
// be used without the other.
//
// The package works with PostgreSQL, MySQL, MariaDB and SQLite, through [database/sql]. It imports no driver.
package sqltx
