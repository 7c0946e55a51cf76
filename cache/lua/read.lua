-- Vouches for the values that an MGET has just read, by giving the present generation of their shards. It has no operations.
--#include shard.lua
return eachShard()
