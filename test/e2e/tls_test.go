//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestTLS(t *testing.T) {
	t.Parallel()
	s := idleServer(t)
	cert, key := filepath.Join(s.Dir, "cert"), filepath.Join(s.Dir, "key")
	issue := func() []byte {
		certificate, private, err := testbed.Certificate("127.0.0.1")
		check(t, errors.Join(err, os.WriteFile(key, private, 0o600), os.WriteFile(cert, certificate, 0o600)))
		return certificate
	}
	for _, address := range []string{"0.0.0.0:0", ":0", "[::]:0", testbed.HostAddress + ":0"} {
		mayfly(t, "serve", "--data-dir", s.DataDir(), "--listen", address).failed(t, 1, "unencrypted", "--tls-cert", "--behind-proxy")
	}
	mayfly(t, "serve", "--data-dir", s.DataDir(), "--tls-cert", cert, "--tls-key", key).failed(t, 1, "--tls-cert", "no such file")

	issue()
	check(t, s.Launch("--pool-max", "0", "--tls-cert", cert, "--tls-key", key))
	s.Client = client.NewLocal(s.DataDir()) // this process does not trust it
	trusting := func(args ...string) *cli {
		return newCLI(t, args...).env("MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+s.Key, "SSL_CERT_FILE="+cert)
	}
	trusting("whoami").env("SSL_CERT_FILE=").run().failed(t, 1, "certificate", "SSL_CERT_FILE")
	trusting("whoami").env("MAYFLY_URL="+strings.Replace(s.URL, "https", "http", 1)).run().failed(t, 1, "must begin with https://")
	id := decode[api.Sandbox](t, trusting("sandbox", "create", "--json").run().ok(t)).ID
	equal(t, "stdin and a stream", trusting("sandbox", "exec", id, "--", "cat").stdin(strings.NewReader("a")).run().ok(t), "a")
	shell := trusting("sandbox", "shell", id).atTerminal()
	shell.types("echo $((6*7))\r", "42")
	shell.types("exit\r", "")
	equal(t, "a shell, which takes over its connection", shell.wait().status, 0)
	equal(t, "plain HTTP", visit(t, strings.Replace(s.URL, "https", "http", 1)+"/healthz").status, http.StatusBadRequest)

	renewed := visitor(issue())
	eventually(t, "the new certificate", func() bool {
		response, err := renewed.Get(s.URL + "/healthz")
		return err == nil && response.Body.Close() == nil
	})
	renewed.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := renewed.PostForm(s.URL+"/console/sign-in", map[string][]string{"key": {s.Key}})
	check(t, err)
	check(t, response.Body.Close())
	contains(t, "the console's cookie", response.Header.Get("Set-Cookie"), "__Host-mayfly_session=mfs_", "Secure", "HttpOnly")

	check(t, errors.Join(s.Stop(), s.Launch("--pool-max", "0", "--listen", testbed.HostAddress+":0", "--behind-proxy")))
	send(t, s, "POST", "/v1/keys", `{"name":"a"}`, "X-Forwarded-For", "198.51.100.1, 198.51.100.2")
	equal(t, "the address that a proxy gave", must(s.Client.Audit(t.Context(), client.Part{Limit: 1}))(t).Data[0].Address, "198.51.100.2")
}
