package batch

// keepCapacity is the largest buffer that an empty fifo holds on to.
const keepCapacity = 4096

// fifo is a queue that allocates nothing in a steady state.
type fifo[T any] struct {
	items []T
	head  int
}

func (q *fifo[T]) len() int { return len(q.items) - q.head }

func (q *fifo[T]) push(item T) { q.items = append(q.items, item) }

func (q *fifo[T]) pop() T {
	item := q.items[q.head]
	q.head++
	if q.head >= q.len() { // moving the rest to the front costs no more than the pops since the last move
		rest := copy(q.items, q.items[q.head:])
		clear(q.items[rest:])
		q.items, q.head = q.items[:rest], 0
		if rest == 0 && cap(q.items) > keepCapacity {
			q.items = nil
		}
	}
	return item
}
