package httpcache_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
)

// sink is a ResponseWriter that costs nothing.
type sink http.Header

func (s sink) Header() http.Header       { return http.Header(s) }
func (sink) WriteHeader(int)             {}
func (sink) Write(p []byte) (int, error) { return len(p), nil }

func BenchmarkHandler(b *testing.B) {
	body := make([]byte, 4<<10)
	for _, c := range []struct {
		name   string
		config config
		lines  []string
		want   string
	}{
		{"hit", config{}, []string{public}, hit},
		{"hit on a second variant", config{}, []string{public, "Vary: Accept-Language"}, hit},
		{"hit in Redis", config{DisableLocal: true}, []string{public}, hit},
		{"uncacheable", config{}, []string{"Cache-Control: private"}, bypass},
	} {
		b.Run(c.name, func(b *testing.B) {
			handler := newCache(b, redistest.Start(b).Addr, c.config).Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				add(w.Header(), c.lines...)
				_, _ = w.Write(body)
			}))
			w, r := sink{}, httptest.NewRequest(http.MethodGet, "/products/42?view=full", nil)
			for i := range 2 {
				clear(w)
				r.Header.Set("Accept-Language", fmt.Sprint(i))
				handler.ServeHTTP(w, r)
			}
			b.ReportAllocs()
			for b.Loop() {
				clear(w)
				handler.ServeHTTP(w, r)
			}
			if got := w.Header().Get("Cache-Status"); got != c.want {
				b.Fatalf("Cache-Status is %q", got)
			}
		})
	}
}
