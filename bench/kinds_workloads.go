package main

// contendedPermits is the size of a semaphore that callers wait for. A free one has a permit for each.
const contendedPermits = 4

// lockKind is a kind of lock, as Redlatch and Redisson have it.
type lockKind struct {
	name string
	fit  func(*locking) // adapts a crowd to the kind
	ours func(locking) []setup[binder]
	// theirs starts with the like-for-like lock.
	theirs        []redissonLock
	contendedOnly bool
}

func lockKinds() []lockKind {
	asItIs := func(*locking) {}
	reads := func(tenths int) func(*locking) {
		return func(l *locking) { l.names, l.sharedTenths, l.sharers = 1, tenths, l.callers() }
	}
	permits := func(l *locking) {
		if reads(10)(l); l.held > 0 {
			l.sharers = contendedPermits
		}
	}
	return []lockKind{
		{name: "Mutex", fit: asItIs, ours: mutexSetups, theirs: []redissonLock{rLock}},
		{name: "Fair", fit: asItIs, ours: fairSetups, theirs: []redissonLock{fairLock}},
		{name: "Reads of one name", fit: reads(10), ours: readWriteSetups, theirs: []redissonLock{readWriteLock}},
		{name: "90% reads and 10% writes", fit: reads(9), ours: readWriteSetups, theirs: []redissonLock{readWriteLock}, contendedOnly: true},
		{name: "Multi of 3 names", fit: func(l *locking) { l.companions = 2 }, ours: multiSetups, theirs: []redissonLock{multiLock, fasterMultiLock}},
		{name: "Semaphore", fit: permits, ours: semaphoreSetups, theirs: []redissonLock{expirableSemaphore, plainSemaphore}},
	}
}

// kindWorkloads puts every kind before each crowd. One that holds its locks for a time is contended.
func kindWorkloads(java *jvm, crowds ...locking) (workloads []workload) {
	for _, kind := range lockKinds() {
		for _, l := range crowds {
			if l.held > 0 || !kind.contendedOnly {
				workloads = append(workloads, kind.table(java, l))
			}
		}
	}
	return workloads
}

func (k lockKind) table(java *jvm, l locking) workload {
	k.fit(&l)
	crowd := "free, " + counted(l.callers(), "caller")
	if l.held > 0 {
		crowd = "contended, " + l.rivals("caller")
	}
	w := l.briefTable(k.name+", "+crowd, enter(k.ours(l), l.prepare))
	for _, lock := range k.theirs {
		w.contenders = append(w.contenders, lock.contenders(java, l)...)
	}
	if len(k.theirs) > 1 {
		w.rival, w.rivalTarget = k.theirs[0].name(), w.target
	}
	return w
}
