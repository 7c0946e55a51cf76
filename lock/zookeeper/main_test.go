package zookeeper

import (
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
)

// aroundTests runs the tests. With the tag allservers, it runs a server beside them.
var aroundTests = (*testing.M).Run

type tests struct{ *testing.M }

func (m tests) Run() int { return aroundTests(m.M) }

func TestMain(m *testing.M) { redistest.Main(tests{m}) }
