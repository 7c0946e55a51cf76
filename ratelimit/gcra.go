package ratelimit

import (
	"fmt"
	"math/big"
	"math/bits"
	"time"

	"github.com/redlatch/redlatch/internal/script"
)

// gcra is the rule of gcra.lua. Its state is the key's debt, the time until its bucket is full, as a span.
// For a key that stays at another limiter's rate, it is the debt in whole microseconds, RetryAfter and ResetAfter.
type gcra struct {
	// A permit refills in num/den microseconds, in lowest terms.
	num, den int64
	burst    int
	full     span   // the refill of the whole burst
	head     string // the start of a stored value
}

// span is a time of micros + parts/den microseconds. It is never rounded, so no error adds up.
type span struct{ micros, parts int64 }

func newGCRA(c Config) *gcra {
	interval := big.NewRat(c.Per.Nanoseconds(), int64(c.Rate)*int64(time.Microsecond))
	g := &gcra{num: interval.Num().Int64(), den: interval.Denom().Int64(), burst: c.Burst}
	g.full, g.head = g.refill(span{}, c.Burst), fmt.Sprintf("1 %d %d ", g.num, g.den)
	return g
}

// mulAddDiv divides a×b+c by d, with 128 bits for the dividend. The quotient must fit, and nothing may be negative.
func mulAddDiv(a, b, c, d int64) (quotient, remainder int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	low, carry := bits.Add64(low, uint64(c), 0)
	q, r := bits.Div64(high+carry, low, uint64(d))
	return int64(q), int64(r)
}

// refill returns debt plus the time in which that many permits refill.
func (g *gcra) refill(debt span, permits int) span {
	whole, parts := mulAddDiv(int64(permits), g.num, debt.parts, g.den)
	return span{debt.micros + whole, parts}
}

// after returns the time from t to s, rounded up to the microsecond, which is the step of the server's clock.
func (s span) after(t span) time.Duration {
	if s.parts > t.parts {
		s.micros++
	}
	return micros(s.micros - t.micros)
}

func (*gcra) weight() int { return 1 }

func (g *gcra) describe(call *script.Call, permits int) {
	cost, slack := g.refill(span{}, permits), g.refill(span{}, g.burst-permits)
	call.Text("gcra").Ref(&g.head).Int(g.den).Int(cost.micros).Int(cost.parts).Int(slack.micros).Int(slack.parts)
}

// atOtherRate reports whether the key refills at the rate of another limiter. Then nothing has been taken from it.
func atOtherRate(s state) bool { return s[2] > 0 }

func debtOf(s state) span {
	if atOtherRate(s) {
		return span{micros: s[0]}
	}
	return span{s[0], s[1]}
}

func (g *gcra) free(s state) int {
	debt := debtOf(s)
	if debt.after(g.full) > 0 { // left by a limiter with a larger burst
		return 0
	}
	used, _ := mulAddDiv(debt.micros, g.den, debt.parts+g.num-1, g.num)
	return g.burst - int(used)
}

func (g *gcra) resetAfter(s state, taken int) time.Duration {
	if atOtherRate(s) {
		return micros(s[2])
	}
	return g.refill(debtOf(s), taken).after(span{})
}

func (g *gcra) retryAfter(s state, taken, wanted int) time.Duration {
	if atOtherRate(s) {
		return micros(s[1])
	}
	return g.refill(debtOf(s), taken+wanted).after(g.full)
}
