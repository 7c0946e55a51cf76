package lock

// Teams counts a Locker's teams, and the goroutines that wait in them.
func Teams(l *Locker) (teams, waiters int) {
	l.relay.mu.Lock()
	defer l.relay.mu.Unlock()
	for _, t := range l.relay.teams.items {
		waiters += t.waiters.Len()
	}
	return len(l.relay.teams.items), waiters
}
