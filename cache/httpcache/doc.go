// Package httpcache is net/http middleware that caches GET responses in memory and Redis, by the rules of RFC 9111 for a
// shared cache.
//
//   - Only a response that states its freshness is stored, and never one that is private or sets a cookie.
//   - A request with a cookie or other credentials neither gives nor gets a response that is not marked as shared.
//   - However many processes miss a URL at once, the handler runs once, on the goroutine of one of the requests.
//   - A successful POST, PUT, PATCH or DELETE removes its URL in every process before its client sees the response.
//
// docs/httpcache.md has the rules in full.
package httpcache
