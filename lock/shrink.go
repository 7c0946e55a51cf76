package lock

import "maps"

// shrinkingMap is a map that gives its memory back after a peak, which a Go map never does.
type shrinkingMap[K comparable, V any] struct {
	items map[K]V
	most  int // since items was made
}

func (m *shrinkingMap[K, V]) get(key K) V { return m.items[key] }

func (m *shrinkingMap[K, V]) set(key K, value V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[key] = value
}

func (m *shrinkingMap[K, V]) delete(key K) {
	m.most = max(m.most, len(m.items))
	delete(m.items, key)
	if m.most > 4096 && len(m.items) < m.most/8 {
		items := make(map[K]V, len(m.items))
		maps.Copy(items, m.items)
		m.items, m.most = items, 0
	}
}
