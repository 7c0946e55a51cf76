package cli

import (
	"testing"

	"github.com/redlatch/redlatch/internal/redistest"
)

// macOS and Windows do not read SSL_CERT_FILE.
func TestTLSWithTheServersCA(t *testing.T) {
	t.Parallel()
	_, addr, cert := redistest.StartTLS(t)
	cmd := command(t, "rediss://"+addr, "locks", "list")
	cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+cert)
	start(t, cmd).finish().want(t, 0, "No lock is held")
}
