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

// Crowds counts the crowds that wait for permits in a Locker's client.
func Crowds(l *Locker) int {
	e := l.engines[0]
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.crowds.items)
}
