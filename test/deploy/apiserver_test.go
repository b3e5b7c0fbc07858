//go:build linux && chart

package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"
)

// start runs a server until the test ends. The network namespace is the test's own,
// so the usual ports are free.
func (t tools) start(program string, args ...string) {
	cmd := t.command(program, args...)
	log, err := os.Create(filepath.Join(t.home, program+".log"))
	check(t.T, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t.T, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has ended it
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s:\n%s", program, text[max(0, len(text)-2000):])
		}
	})
}

func (t tools) write(name, text string) string {
	path := filepath.Join(t.home, name)
	check(t.T, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// startAPIServer makes a cluster that has no nodes or controllers, and points the tools at it.
func (t tools) startAPIServer() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t.T, err)
	keyFile := t.write("accounts.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	token := rand.Text()
	t.write("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority": "apiserver.crt"}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, token))
	t.start("etcd", "--data-dir="+filepath.Join(t.home, "etcd"), "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379")
	t.start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir="+t.home, "--allow-privileged",
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file="+t.write("tokens.csv", token+",test,test,system:masters\n"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		_, err := t.try("", "kubectl", "get", "--raw=/readyz")
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestWithAnAPIServer(t *testing.T) {
	cluster := newTools(t)
	cluster.startAPIServer()
	cluster.run("kubectl", "create", "namespace", "strict")
	cluster.run("kubectl", "label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted")
	dryRun := func(t tools, manifests string, args ...string) error {
		_, err := t.try(manifests, "kubectl", append([]string{"apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"}, args...)...)
		return err
	}

	t.Run("it accepts the chart", func(t *testing.T) {
		k := tools{t, cluster.home}
		check(t, dryRun(k, k.run("helm", "template", "test", chart, "--values", least)))
		check(t, dryRun(k, k.run("helm", "template", strings.Repeat("x", 53), chart, "--values", most)))
	})
	t.Run("it refuses a bad manifest", func(t *testing.T) {
		k := tools{t, cluster.home}
		bad := strings.Replace(k.run("helm", "template", "test", chart, "--values", least), "{name: data, mountPath", "{name: absent, mountPath", 1)
		if err := dryRun(k, bad); err == nil || !strings.Contains(err.Error(), `Not found: "absent"`) {
			t.Errorf("with a mount that has no volume: %v", err)
		}
	})
	t.Run("only hosts are privileged", func(t *testing.T) {
		k := tools{t, cluster.home}
		only := func(file string) string {
			return k.run("helm", "template", "test", chart, "--values", least, "--show-only", "templates/"+file)
		}
		check(t, dryRun(k, only("api.yaml"), "--namespace=strict"))
		if err := dryRun(k, only("host.yaml"), "--namespace=strict"); err == nil || !strings.Contains(err.Error(), "PodSecurity") {
			t.Errorf("the hosts, under the restricted profile: %v", err)
		}
	})
	t.Run("the keys outlast an upgrade and a reinstall", func(t *testing.T) {
		k := tools{t, cluster.home}
		keys := func() map[string][]byte {
			var secret struct{ Data map[string][]byte }
			check(t, json.Unmarshal([]byte(k.run("kubectl", "get", "secret", "mayfly-keys", "--output=json")), &secret))
			return secret.Data
		}
		if notes := k.run("helm", "install", "mayfly", chart, "--values", least); !strings.Contains(notes, "get secret mayfly-keys") {
			t.Errorf("the notes are %s", notes)
		}
		first := keys()
		if len(first["secret.key"]) != 32 || len(first["admin.key"]) < 20 || len(first["join.token"]) < 20 {
			t.Errorf("the keys are %q", first)
		}
		k.run("helm", "upgrade", "mayfly", chart, "--values", least, "--set-string", "image.tag=2")
		k.run("helm", "uninstall", "mayfly")
		k.run("helm", "install", "mayfly", chart, "--values", least)
		if last := keys(); !reflect.DeepEqual(first, last) {
			t.Errorf("the keys were %q, and are %q", first, last)
		}
	})
}
