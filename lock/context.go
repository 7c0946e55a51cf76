package lock

import "context"

// FromContext returns the innermost hold that ctx derives from, as inside [Locker.Do]. That hold may have ended.
func FromContext(ctx context.Context) (*Hold, bool) {
	h, ok := ctx.Value(holdKey{}).(*Hold)
	return h, ok
}

type holdKey struct{}

// holdContext is made on first use, because many holds never need one.
type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	hold   *Hold
}

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return c.hold
	}
	return c.Context.Value(key)
}

// Err reads the clock itself, so a process that wakes from a pause learns of the loss before its timers run.
func (c *holdContext) Err() error { return c.checked().Context.Err() }

// checked ends the context if the hold is over, which a context made in a race with the end would otherwise miss.
func (c *holdContext) checked() *holdContext {
	c.hold.expire()
	if outcome := c.hold.outcome.Load(); outcome != nil {
		c.cancel(*outcome)
	}
	return c
}
