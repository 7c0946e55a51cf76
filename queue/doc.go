// Package queue is a work queue on Redis Streams.
//
// A job that [Queue.Enqueue] has added is given to a handler of [Queue.Work] until one returns nil or its attempts run
// out, which makes it a [DeadLetter]. The jobs of a worker that dies go to the others. So a job can run more than once, and
// a handler must be safe to repeat.
//
// Jobs are as durable as the Redis under them: what it loses in a restart, a failover or an eviction is gone.
package queue
