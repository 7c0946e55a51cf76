package redistest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// StartTLS starts a server that also listens for TLS at addr, with a self-signed certificate in the file cert.
func StartTLS(t T, config ...string) (s *Server, addr, cert string) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("make a certificate: %v", err)
		}
	}
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	check(err)

	dir, port := t.TempDir(), ReservePort(t)
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	check(os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	check(os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	config = append(config, "tls-port "+port, "tls-cert-file "+cert, "tls-key-file "+key, "tls-auth-clients no")
	return Start(t, config...), "127.0.0.1:" + port, cert
}
