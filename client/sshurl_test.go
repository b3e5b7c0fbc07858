package client

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestSSHURLs(t *testing.T) {
	for text, want := range map[string]string{
		"ssh://box":                      "-- box",
		"ssh://a.b@corp@my_box.test:22/": "-l a.b@corp -p 22 -- my_box.test",
		"ssh://root@[::1]:2222":          "-l root -p 2222 -- ::1",
	} {
		parsed, err := url.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		args, err := sshArguments(parsed)
		if got := strings.Join(args[slices.Index(args, "ConnectTimeout=30")+1:], " "); err != nil || got != want+" mayfly relay" {
			t.Errorf("%s: %q, %v", text, got, err)
		}
	}
}

func TestSSHURLsThatCouldBeOptionsOrShellWordsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"ssh://-oProxyCommand=x": "host", "ssh://": "host", "ssh:box": "host", "ssh://a;b": "host", "ssh://$(x)": "host", "ssh://[fe80::1%25$x]": "host",
		"ssh://" + strings.Repeat("a", 254): "host", "ssh://a b": "ssh://HOST",
		"ssh://-v@box": "user", "ssh://@box": "user", "ssh://a%20b@box": "user", "ssh://a%0A@box": "user", "ssh://a:secret@box": "password",
		"ssh://box:0": "port", "ssh://box:65536": "port", "ssh://box/var/lib": "path", "ssh://box?x=1": "query",
	} {
		if _, err := New(text, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want a word on its %s", text, err, want)
		}
	}
}

func TestAnSSHURLTakesNoTransport(t *testing.T) {
	if _, err := NewWithTransport("ssh://box", "key", new(http.Transport)); err == nil {
		t.Error("its requests would go by plain HTTP to another host")
	}
}
