package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// stamp tells which row a value is, and how new.
type stamp struct{ id, version int }

// shape is a type of value. Making one copies a model, so that the database costs next to nothing.
type shape[V any] struct {
	make  func(stamp) V
	stamp func(V) stamp
}

// check is cheap enough for every call. Values are compared in full when they are first cached.
func (s shape[V]) check(value V, id int) error {
	if got := s.stamp(value).id; got != id {
		return wrong("asked for row %d, and got %d", id, got)
	}
	return nil
}

// user has nothing that a caller could change in another's copy. It takes about 250 bytes as msgpack.
type user struct {
	ID, Version      int
	Name, Email, Bio string
	Age, Credit      int
	Active, Admin    bool
	Created          time.Time
}

func newUser(s stamp) user {
	return user{
		ID: s.id, Version: s.version, Name: "Margaret Okonkwo", Email: "margaret.okonkwo@example.com",
		Bio: "Keeps bees, mends old radios, and has walked most of the coast path, though never in one go, and never when it looks like rain.",
		Age: 41, Credit: 125_000, Active: true, Created: time.Unix(1_700_000_000, 0),
	}
}

var users = shape[user]{newUser, func(u user) stamp { return stamp{u.ID, u.Version} }}

// account has references, so each caller needs a copy.
type account struct {
	Owner    user
	Roles    []string
	Settings map[string]string
}

func accounts() shape[account] {
	roles := []string{"buyer", "seller", "reviewer", "beta"}
	settings := map[string]string{"language": "en-GB", "currency": "GBP", "theme": "dark", "digest": "weekly"}
	return shape[account]{
		func(s stamp) account { return account{newUser(s), roles, settings} },
		func(a account) stamp { return users.stamp(a.Owner) },
	}
}

// page is a rendered list of products: repeated markup and words around ids and prices that do not compress.
type page struct {
	ID, Version int
	Body        string
}

func pages() shape[page] {
	const size = 100_000
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("oak steel linen folding small large kitchen garden lamp chair shelf kettle with and for grey blue set of two")
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, `<li class="product" data-id="%016x"><img src="/images/%016x.jpg"><span class="price">%d.%02d</span><p>`,
			random.Uint64(), random.Uint64(), random.IntN(500), random.IntN(100))
		for range 12 {
			text.WriteString(words[random.IntN(len(words))] + " ")
		}
		text.WriteString("</p></li>\n")
	}
	body := text.String()[:size]
	return shape[page]{
		func(s stamp) page { return page{s.id, s.version, body} },
		func(p page) stamp { return stamp{p.ID, p.Version} },
	}
}
