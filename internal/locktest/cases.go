package locktest

// quickCases run one after another.
var quickCases = []contractCase{
	{"a held lock is busy for everyone", 0, forEachKind(heldLockIsBusy)},
	{"a waiter gets in after the unlock", 0, forEachKind(waiterGetsIn)},
	{"a waiter that gives up leaves nothing", 0, forEachKind(cancelledWaiterLeavesNothing)},
	{"a crowd never overlaps", 0, forEachKind(crowdNeverOverlaps)},
	{"Do releases however work ends", 0, forEachKind(doAlwaysReleases)},
	{"an old handle harms nothing", 0, forEachKind(oldHandleIsHarmless)},
	{"the context bounds only the wait", 0, forEachKind(contextBoundsOnlyTheWait)},
	{"any name is a lock of its own", 0, anyNameWorks},
}

// slowCases mostly wait, so they run beside the others.
var slowCases = []contractCase{
	{"holds outlive three leases and end with Close", 0, holdsAreRenewed},
	{"work that outlives its client blocks nobody for good", 0, abandonedHoldsLapse},
}
