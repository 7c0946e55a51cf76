package main

import (
	"fmt"
	"time"
)

// A JVM is warm after calmRounds in a row, of which none beats the best rate so far by more than rise, or has the JIT
// compiler at work for more than compilingShare of its length. The rate alone can pause while the compiler takes a core.
const (
	calmRounds     = 2
	rise           = 1.05
	compilingShare = 0.1
)

// warmUp is the rounds that a contender ran before those that count.
type warmUp struct {
	rounds  int
	settled bool
}

func (w warmUp) String() string {
	if !w.settled {
		return "NOT WARM after " + counted(w.rounds, "round")
	}
	return fmt.Sprintf("warm after %d rounds", w.rounds)
}

// warm runs rounds of the given length until the JVM is warm, or their lengths add up to limit.
func warm(limit, length time.Duration, round func(number int) (sample, error)) (warmUp, error) {
	var w warmUp
	for best, calm := 0.0, 0; !w.settled && time.Duration(w.rounds)*length < limit; w.rounds++ {
		s, err := round(w.rounds)
		if err != nil {
			return w, err
		}
		if calm++; s.perSecond == 0 || s.perSecond > best*rise || s.compiling.Seconds() > length.Seconds()*compilingShare {
			calm = 0
		}
		best, w.settled = max(best, s.perSecond), calm == calmRounds
	}
	return w, nil
}
