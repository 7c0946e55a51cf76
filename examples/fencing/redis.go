package main

import (
	"context"
	"strconv"

	"github.com/redlatch/redlatch/lock"
)

const balanceKey = "fencing:balance"

type redisAccount struct{ fence *lock.Fence }

func (a redisAccount) read(ctx context.Context, token int64) (int64, error) {
	text, found, err := a.fence.Get(ctx, token, balanceKey)
	if !found {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}

func (a redisAccount) write(ctx context.Context, token, balance int64) error {
	return a.fence.Set(ctx, token, balanceKey, strconv.FormatInt(balance, 10), 0)
}
