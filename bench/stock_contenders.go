package main

import (
	"context"
	"errors"
	"strconv"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"

	"github.com/redlatch/redlatch/stock"
)

// shop sells one unit to an order, whose buyer has the same id and a limit of one.
type shop struct {
	create  func(ctx context.Context, items []string, quantity int64) error
	reserve func(ctx context.Context, item, order string) (won bool, err error)
	confirm func(ctx context.Context, item, order string) error
	taken   func(ctx context.Context, item string) (int64, error)
}

func stockSetups() []setup[shop] {
	return []setup[shop]{
		{"redlatch", true, redlatchShop},
		{"a script per purchase, rueidis", false, scriptShop(onRueidis)},
		{"a script per purchase, go-redis", false, scriptShop(onGoRedis(plain))},
		{"a script per purchase, go-redis auto-pipelined", false, scriptShop(onGoRedis(autoPipelined))},
		{"a script per purchase, go-redis full duplex", false, scriptShop(onGoRedis(fullDuplex))},
	}
}

func redlatchShop(h *harness, addr string) shop {
	shelf, err := stock.New(newRedlatch(h, addr), stock.Config{})
	h.check(err)
	return shop{
		create: func(ctx context.Context, ids []string, quantity int64) error {
			items := make([]stock.Item, len(ids))
			for i, id := range ids {
				items[i] = stock.Item{ID: id, Quantity: quantity, PerBuyer: 1}
			}
			return shelf.CreateAll(ctx, items)
		},
		reserve: func(ctx context.Context, item, order string) (bool, error) {
			_, err := shelf.Reserve(ctx, stock.Request{Item: item, Order: order, Buyer: order, Quantity: 1})
			if errors.Is(err, stock.ErrSoldOut) {
				return false, nil
			}
			return err == nil, err
		},
		confirm: shelf.Confirm,
		taken: func(ctx context.Context, item string) (int64, error) {
			levels, err := shelf.Levels(ctx, item)
			return levels.Held + levels.Sold, err
		},
	}
}

// The recipe does what Reserve and Confirm do, but for noticing lost writes, in as few commands as we could find. An item is a
// hash, and a sorted set of its holds. Lapsed holds are reclaimed only before a refusal.
const (
	recipeCreate = `return redis.call('HSET', KEYS[1], 'free', ARGV[1], 'limit', 1, 'opens', 0, 'closes', 9e15)`
	recipeFree   = `return tonumber(redis.call('HGET', KEYS[1], 'free'))`

	recipeReserve = `
local item, holds, order, buyer, quantity = KEYS[1], KEYS[2], 'o' .. ARGV[1], 'b' .. ARGV[2], ARGV[3] + 0
local v = redis.call('HMGET', item, order, buyer, 'free', 'limit', 'opens', 'closes')
if v[1] then return 1 end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if now < v[5] + 0 or now >= v[6] + 0 then return -1 end
local bought, free, limit = (v[2] or 0) + 0, v[3] + 0, v[4] + 0
if free < quantity or bought + quantity > limit then
  for _, lapsed in ipairs(redis.call('ZRANGEBYSCORE', holds, 0, now, 'LIMIT', 0, 100)) do
    local units, owner = string.match(redis.call('HGET', item, lapsed), '^h (%d+) (.*)')
    free = redis.call('HINCRBY', item, 'free', units)
    local left = redis.call('HINCRBY', item, owner, -units)
    if owner == buyer then bought = left end
    redis.call('HSET', item, lapsed, 'x')
    redis.call('ZREM', holds, lapsed)
  end
  if free < quantity then return 0 end
  if bought + quantity > limit then return -2 end
end
redis.call('HSET', item, order, 'h ' .. ARGV[3] .. ' ' .. buyer, buyer, bought + quantity, 'free', free - quantity)
redis.call('ZADD', holds, now + ARGV[4], order)
return 1`

	recipeConfirm = `
local item, holds, order = KEYS[1], KEYS[2], 'o' .. ARGV[1]
local record = redis.call('HGET', item, order)
if not record or record == 'x' then return -1 end
if string.byte(record) == 115 then return 1 end
local time = redis.call('TIME')
if redis.call('ZSCORE', holds, order) + 0 <= time[1] * 1000 + time[2] / 1000 then return -1 end
redis.call('ZREM', holds, order)
redis.call('HSET', item, order, 's' .. string.sub(record, 2))
return 1`
)

// evaluator runs one script, whose reply is a number.
type evaluator func(ctx context.Context, keys []string, args ...string) (int64, error)

type scripter func(h *harness, addr string) func(source string) evaluator

func onRueidis(h *harness, addr string) func(string) evaluator {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	h.check(err)
	h.Cleanup(client.Close)
	return func(source string) evaluator {
		script := rueidis.NewLuaScript(source)
		return func(ctx context.Context, keys []string, args ...string) (int64, error) {
			return script.Exec(ctx, client, keys, args).AsInt64()
		}
	}
}

func onGoRedis(dial dialer) scripter {
	return func(h *harness, addr string) func(string) evaluator {
		rdb := dial(h, addr)
		return func(source string) evaluator {
			script := redis.NewScript(source)
			return func(ctx context.Context, keys []string, args ...string) (int64, error) {
				return script.Run(ctx, rdb, keys, args).Int64()
			}
		}
	}
}

func scriptShop(connect scripter) func(*harness, string) shop {
	return func(h *harness, addr string) shop {
		load := connect(h, addr)
		create, free, reserve, confirm := load(recipeCreate), load(recipeFree), load(recipeReserve), load(recipeConfirm)
		holdFor, keys, quantity := strconv.FormatInt(stock.DefaultHoldFor.Milliseconds(), 10), map[string][]string{}, int64(0)
		return shop{
			create: func(ctx context.Context, items []string, units int64) error {
				quantity = units
				for _, item := range items {
					keys[item] = []string{"{" + item + "}", "{" + item + "}:holds"}
					if _, err := create(ctx, keys[item], strconv.FormatInt(units, 10)); err != nil {
						return err
					}
				}
				return nil
			},
			reserve: func(ctx context.Context, item, order string) (bool, error) {
				outcome, err := reserve(ctx, keys[item], order, order, "1", holdFor)
				if outcome < 0 {
					return false, wrong("reserving %s gave %d", order, outcome)
				}
				return outcome == 1, err
			},
			confirm: func(ctx context.Context, item, order string) error {
				outcome, err := confirm(ctx, keys[item], order)
				if outcome < 0 {
					return wrong("confirming %s gave %d", order, outcome)
				}
				return err
			},
			taken: func(ctx context.Context, item string) (int64, error) {
				left, err := free(ctx, keys[item])
				return quantity - left, err
			},
		}
	}
}
