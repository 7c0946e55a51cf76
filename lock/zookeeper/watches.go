package zookeeper

import (
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/redlatch/redlatch/internal/lockstore"
)

// watches are the nodes that a session's claims wait for. The driver cannot remove a watch, so a node has one for as long
// as it lives, however many claims come and go behind it.
type watches struct {
	mu     sync.Mutex
	byPath map[string]map[lockstore.Claim]bool
}

// add has the claim woken once the node at path is gone. If it is gone already, the error is zk.ErrNoNode.
func (w *watches) add(conn *zk.Conn, path string, claim lockstore.Claim) error {
	w.mu.Lock()
	if w.byPath == nil {
		w.byPath = map[string]map[lockstore.Claim]bool{}
	}
	if claims := w.byPath[path]; claims != nil {
		claims[claim] = true
		w.mu.Unlock()
		return nil
	}
	w.byPath[path] = map[lockstore.Claim]bool{claim: true}
	w.mu.Unlock()

	// ExistsW would leave a watch for ever on a node that is gone. The event comes through session.notice.
	_, _, _, err := conn.GetW(path)
	if err != nil {
		w.remove(path, claim)
		w.fire(path)
	}
	return err
}

// has reports whether the claim still waits for the node.
func (w *watches) has(path string, claim lockstore.Claim) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byPath[path][claim]
}

func (w *watches) remove(path string, claim lockstore.Claim) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.byPath[path], claim)
}

// fire ends the watch of a node, and wakes those who waited for it.
func (w *watches) fire(path string) {
	w.mu.Lock()
	claims := w.byPath[path]
	delete(w.byPath, path)
	w.mu.Unlock()
	for claim := range claims {
		claim.Wake()
	}
}
