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

	{"readers share", Readers, readersShare},
	{"a waiting writer holds back new readers", Readers, writerHoldsBackReaders},
	{"readers resume when the writer gives up", Readers, readersResume},
	{"a downgrade lets readers in, and no writer", Readers | Downgrade, downgradeLeavesNoGap},
	{"fair waiters are served in order", Fair, fairOrder},
	{"permits add up", Semaphore, permitsAddUp},

	{"re-entry needs the option", 0, reentryNeedsTheOption},
	{"a re-entered lock is kept until the last unlock", 0, reentryKeepsTheLock},
	{"siblings exclude each other, not their parent", 0, siblingsExcludeEachOther},
	{"a reader re-enters only to read", Readers, readerReenters},

	{"a set holds each of its names", 0, setHoldsEachName},
	{"a set is all or nothing", 0, setIsAllOrNothing},
	{"sets in opposite orders do not deadlock", 0, oppositeOrders},
	{"a set shares what it only reads", Readers, setSharesReads},

	{"a takeover tells the holder first", Takeover, takeoverTellsTheHolder},
	{"an exported hold is imported once", Export, exportHandsOver},
	{"what is lacking is unsupported", 0, lackingIsUnsupported},
}

// slowCases mostly wait, so they run beside the others.
var slowCases = []contractCase{
	{"holds outlive three leases and end with Close", 0, holdsAreRenewed},
	{"work that outlives its client blocks nobody for good", 0, abandonedHoldsLapse},
	{"AtMost frees a lock that is never unlocked", 0, atMostFreesTheLock},
	{"AtLeast keeps a lock that is unlocked", AtLeast, atLeastKeepsTheLock},
}
