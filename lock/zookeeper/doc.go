// Package zookeeper keeps the exclusive and read locks of package lock in ZooKeeper 3.5 or later, for users who need
// consensus: an ensemble forgets no grant when its leader fails. A hold's token is the zxid of its grant.
//
// A crashed holder blocks others for the session timeout, not for its lease. docs/zookeeper.md has the promises, the
// layout and the limits.
package zookeeper
