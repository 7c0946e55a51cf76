// Package bloom is a Bloom filter on plain Redis, with no module.
//
// A [Filter] answers "absent" only for a key that was neither listed by the last [Filter.Rebuild] nor added since.
// Whenever it cannot be sure of that, it answers "maybe": before its first Rebuild, after Redis may have lost writes, and
// while Redis is down. [Filter.Status] tells when it needs a Rebuild, which runs while the filter is in use.
//
// Add a key after its row has been committed. A Rebuild that starts between an Add and the commit sees neither.
package bloom
