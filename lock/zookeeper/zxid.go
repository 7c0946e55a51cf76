package zookeeper

import (
	"encoding/binary"
	"sync/atomic"
)

// lastZxid is the latest zxid that a session has seen. A new connection presents it, so that a server that is behind refuses
// the session, and watches miss nothing. The driver would keep it too, but after a reconnect it reads its copy while replies
// write it, which is a data race. So the socket takes the zxid out of each reply, and puts it into the two requests that need it.
type lastZxid struct{ atomic.Uint64 }

// replyHead is the length of a reply's start: its length, its xid and its zxid.
const replyHead = 16

// take moves the zxid out of a reply's head. Events and pings have a negative xid, and the driver ignores their zxid.
func (z *lastZxid) take(head []byte) {
	xid, zxid := int32(binary.BigEndian.Uint32(head[4:])), int64(binary.BigEndian.Uint64(head[8:]))
	if xid >= 0 && zxid > 0 {
		z.Store(uint64(zxid))
		clear(head[8:replyHead])
	}
}

// present writes a zxid into a request that has room for one. After its length, a handshake has the protocol's version, and any
// other request its xid and opcode.
func present(zxid uint64, request []byte, handshake bool) {
	const setWatches = 101
	if handshake {
		binary.BigEndian.PutUint64(request[8:], zxid)
	} else if binary.BigEndian.Uint32(request[8:]) == setWatches {
		binary.BigEndian.PutUint64(request[12:], zxid)
	}
}
