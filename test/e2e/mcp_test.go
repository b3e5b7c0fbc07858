//go:build linux

package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func fromCheckout(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", filepath.Join(path...)))
	check(t, err)
	return string(text)
}

func (m *mcpClient) tools() (names []string) {
	m.t.Helper()
	for offered, err := range m.Tools(m.t.Context(), nil) {
		check(m.t, err)
		names = append(names, offered.Name)
	}
	return names
}

// The server is started as the plugin's settings say.
func TestMCPOverStdio(t *testing.T) {
	t.Parallel()
	plugin := decode[struct{ Plugins []struct{ Source string } }](t, fromCheckout(t, ".claude-plugin/marketplace.json")).Plugins[0].Source
	equal(t, "the plugin's name", decode[toolArgs](t, fromCheckout(t, plugin, ".claude-plugin/plugin.json"))["name"], "mayfly")
	settings := decode[map[string]map[string]struct {
		Command string
		Args    []string
	}](t, fromCheckout(t, plugin, ".mcp.json"))["mcpServers"]["mayfly"]
	equal(t, "its command", settings.Command, filepath.Base(testbed.Binary()))
	m := overStdio(newCLI(t, settings.Args...), "")
	equal(t, "the protocol", m.InitializeResult().ProtocolVersion, mcp.SupportedProtocolVersions()[0])

	var named []string
	for _, match := range regexp.MustCompile("`(\\w+_\\w+)`").FindAllStringSubmatch(fromCheckout(t, plugin, "skills/sandbox/SKILL.md"), -1) {
		named = append(named, match[1])
	}
	slices.Sort(named)
	equal(t, "the tools that the skill names", fmt.Sprint(slices.Compact(named)), fmt.Sprint(m.tools()))
	for _, name := range m.tools() {
		contains(t, "the manual", fromCheckout(t, "docs/mcp.md"), "| `"+name+"` |")
	}

	b := useEveryTool(m)
	checkMCPPitfalls(b)
	b.busy(t.Context())
	check(t, m.stdin.Close())
	equal(t, "the server's end", m.server.wait(), outcome{})
	b.isDestroyed()
}

func TestMCPOverHTTP(t *testing.T) {
	t.Parallel()
	l := listenMCP(t)
	m, other := l.session(false), l.session(false)
	equal(t, "the protocol, which must have sessions", m.InitializeResult().ProtocolVersion, "2025-11-25")
	b := useEveryTool(m)
	if full {
		checkMCPPitfalls(b)
	}

	equal(t, "another session's list", other.text("list_sandboxes", nil), `{"sandboxes":[]}`)
	for offered, err := range other.Tools(t.Context(), nil) {
		check(t, err)
		required := decode[struct{ Required []string }](t, encode(offered.InputSchema)).Required
		equal(t, offered.Name+" takes a sandbox", len(required) > 0, offered.Name != "create_sandbox" && offered.Name != "list_sandboxes")
		args := toolArgs{}
		for _, name := range required {
			args[name] = b.with("path", "/tmp/x", "content", "", "command", "true", "code", "1", "port", 80, "process_id", "p", "egress", []string{"*"})[name]
		}
		if len(required) > 0 {
			other.refuses(offered.Name, args, "this session has no sandbox")
		}
	}

	kept := other.create(nil)
	b.busy(t.Context())
	equal(t, "a DELETE", l.send(http.MethodDelete, "", "Mcp-Session-Id", m.ID()).status, http.StatusNoContent)
	b.isDestroyed()
	equal(t, "a call after it", l.send(http.MethodPost, "{}", "Mcp-Session-Id", m.ID()).status, http.StatusNotFound)

	kept.busy(t.Context())
	check(t, l.Cancel())
	l.wait().ok(t)
	kept.isDestroyed()
}

// useEveryTool fails if a tool is listed that it has not used. It leaves one sandbox.
func useEveryTool(m *mcpClient) mcpBox {
	t := m.t
	b := m.create(toolArgs{"egress": []string{"a.test"}, "env": toolArgs{"WHO": "<é>"}})
	equal(t, "its lease", b.direct().refresh().TimeoutMinutes, 10)
	equal(t, "a command", m.text("run_command", b.with("command", "[[ -n $WHO ]] && echo $WHO $PWD; echo no >&2; exit 3", "cwd", "/tmp")),
		`{"exit_code":3,"stdout":"<é> /tmp\n","stderr":"no\n"}`)

	const script = "/srv/a b?#/é.sh"
	var picture bytes.Buffer
	check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 3, 3))))
	showsPicture := func(result *mcp.CallToolResult) {
		t.Helper()
		equal(t, "structured content, which would hide an image", result.StructuredContent, nil)
		contains(t, "an image", encode(result.Content), encode(&mcp.ImageContent{MIMEType: "image/png", Data: picture.Bytes()}))
	}
	m.call("write_file", b.with("path", script, "content", "old", "mode", "755"))
	m.call("write_file", b.with("path", script, "content", "#!/bin/sh\necho €\n"))
	m.call("write_file", b.with("path", "/srv/p.png", "content", base64.StdEncoding.EncodeToString(picture.Bytes()), "encoding", "base64"))
	equal(t, "a rewritten script", b.run("'"+script+"'").Stdout, "€\n")
	equal(t, "a line", m.text("read_file", b.with("path", script, "start_line", 2)), "echo €\n|[Lines 2 to 2; bytes 10 to 19, the end of the file.]")
	showsPicture(m.call("read_file", b.with("path", "/srv/p.png")))
	equal(t, "a listing", m.text("list_files", b.with("path", filepath.Dir(script))), `{"entries":[{"name":"é.sh","type":"file","size":19}],"total":1}`)

	figure := m.call("run_code", b.with("code", "x = 6\nprint('hi')\nclass P:\n  def _repr_png_(self): return open('/srv/p.png', 'rb').read()\nP()"))
	showsPicture(figure)
	contains(t, "what code printed", toolText(figure), "[stdout]\nhi\n")
	contains(t, "an exception", m.text("run_code", b.with("code", "x / 0")), "[error]\nTraceback", "ZeroDivisionError")

	const fetch = "busybox wget -qO- http://"
	contains(t, "an allowed and a denied host", b.run(fetch+"a.test; "+fetch+"b.test || echo failed").Stdout, "a.test", "failed")
	contains(t, "the log", m.text("get_egress", b.with()), `"egress":["a.test"]`, `"denied":[{"host":"b.test","protocol":"dns"`, `"reason":"no_rule"`, `{"host":"a.test","port":80`)
	m.refuses("set_egress", b.with("egress", []string{}), "@none")
	equal(t, "new rules", m.text("set_egress", b.with("egress", []string{"b.test"})), `{"egress":["b.test"]}`)
	contains(t, "what they allow", b.run(fetch+"b.test").Stdout, "b.test")

	server := b.run("echo starting; exec busybox httpd -f -vv -p 8000 -h /srv", "background", true, "timeout_seconds", 1)
	equal(t, "a server is running", server.Running, true)
	address := decode[toolArgs](t, m.text("get_url", b.with("port", 8000)))["url"].(string)
	origin, token, _ := strings.Cut(address, "/?"+api.IngressTokenParameter+"=")
	eventually(t, "the server", func() bool { return visit(t, origin+"/p.png", api.IngressTokenHeader, token).body == picture.String() })
	equal(t, "its URL with no token", visit(t, origin+"/p.png").status, http.StatusUnauthorized)
	eventually(t, "its log", func() bool {
		more := decode[mcpOutcome](t, m.text("read_process", b.with("process_id", server.ProcessID)))
		server.Stdout, server.Stderr = server.Stdout+more.Stdout, server.Stderr+more.Stderr
		return strings.Contains(server.Stderr, "url:/p.png")
	})
	equal(t, "its output, once", server.Stdout, "starting\n")

	child := b.fork()
	equal(t, "the fork's lease", child.direct().refresh().TimeoutMinutes, 10)
	equal(t, "a variable in the fork", m.text("run_code", child.with("code", "x * 7")), "[value]\n42")
	contains(t, "its copy of the server", m.text("stop_process", child.with("process_id", server.ProcessID)), `{"stdout":"",`, `"signal":"SIGTERM"`)
	listed := m.text("list_sandboxes", nil)
	contains(t, "the list", listed, child.id, `"forked_from":"`+b.id)
	equal(t, "servers in it", strings.Count(listed, server.ProcessID), 1)
	m.call("destroy_sandbox", child.with())
	child.isDestroyed()
	m.refuses("run_command", child.with("command", "true"), "list_sandboxes")

	for _, name := range m.tools() {
		if _, ok := m.called.Load(name); !ok {
			t.Errorf("%s is listed, and was never called", name)
		}
	}
	return b
}

func checkMCPPitfalls(b mcpBox) {
	t := b.t
	equal(t, "a background child", b.run("mkfifo /tmp/go; (read </tmp/go; echo x; touch /tmp/ok) & echo up").Stdout, "up\n")
	b.run("echo >/tmp/go; until [ -e /tmp/ok ]; do sleep 0.1; done; cat")
	late := b.text("run_command", b.with("command", "sleep 30; echo late", "timeout_seconds", 1))
	contains(t, "a timeout", late, `{"stdout":"",`, `"timed_out":true`, "background")
	ctx, cancel := context.WithCancel(t.Context())
	b.busy(ctx)
	cancel()
	equal(t, "what those two left", b.run("while [ -d /proc/$(</tmp/busy) ]; do sleep 0.1; done; rm /tmp/busy; pgrep -c sleep").Stdout, "0\n")

	const shown = 12 << 10
	whole := b.run(fmt.Sprintf("printf %%%ds; printf %%%ds >&2", shown, shown+1))
	equal(t, "output at the limit, and over it", fmt.Sprint(len(whole.Stdout), whole.Omitted), fmt.Sprint(shown, 1))
	euros := b.run(`printf -v s %1000s; for i in {1..100}; do printf %s "${s// /€}"; done; echo`)
	equal(t, "split characters", strings.Count(euros.Stdout, "\uFFFD"), 0)
	equal(t, "bytes shown and counted", 3*strings.Count(euros.Stdout, "€")+1+euros.Omitted, 300_001)
	saved := regexp.MustCompile(`/var/tmp/\S+txt`).FindString(euros.Stdout)
	equal(t, "the saved output", b.run("wc -c <"+saved).Stdout, "300001\n")
	contains(t, "reading it", b.text("read_file", b.with("path", saved)), "€|[Lines 1 to 1; bytes 0 to 32766 of 300001. Go on with offset=32766.]")

	b.run("cd /srv; echo old >real; chmod 700 real; chown nobody real; ln -s real link")
	b.call("write_file", b.with("path", "/srv/link", "content", "new"))
	equal(t, "a file that was written through a link", b.run("stat -c '%a %U %s' /srv/real").Stdout, "700 nobody 3\n")

	hosts := filepath.Join(t.TempDir(), "secret")
	check(t, os.WriteFile(hosts, []byte("the host's"), 0o600))
	b.refuses("read_file", b.with("path", hosts), "no such file")
	b.refuses("read_file", b.with("path", "/srv"), "directory")
	b.refuses("read_file", b.with("path", "/tmp/go"))
	b.refuses("write_file", b.with("path", "/tmp/x", "content", "!", "encoding", "base64"), "base64")
	b.refuses("run_command", b.with("command", "true", "cwd", "/nowhere"), "/nowhere")
	b.refuses("run_command", b.with("command", "true", "timeout_seconds", 60_000), "in seconds")
	b.refuses("run_command", b.with("cmd", "true"), "cmd")
	b.refuses("read_process", b.with("process_id", "nope"), "list_sandboxes")
	b.refuses("set_egress", b.with("egress", []string{"https://a.test/"}), "a.test")
	b.refuses("create_sandbox", toolArgs{"shape": "huge"}, api.DefaultShape)
	equal(t, "an error is bounded", len(b.refuses("get_url", b.with("port", strings.Repeat("9", 100_000)))) < 5000, true)
	if full {
		checkMCPFloods(b)
	}
}

func checkMCPFloods(b mcpBox) {
	t := b.t
	flood := b.run("yes | head -c 50000000; echo end", "timeout_seconds", 600)
	contains(t, "a flood", flood.Stdout[len(flood.Stdout)/2-200:], "the first and last 512 KiB", "y\nend\n")
	equal(t, "what it left out", flood.Omitted, 50_000_004-12<<10)

	endless := b.run("yes", "background", true, "timeout_seconds", 1)
	b.run("sleep 6")
	contains(t, "progress", b.progress.String(), "working")
	more := decode[mcpOutcome](t, b.text("read_process", b.with("process_id", endless.ProcessID)))
	contains(t, "output that was missed", more.Note+more.Stdout, "dropped unread", "y\ny\n")
	b.call("stop_process", b.with("process_id", endless.ProcessID))
	contains(t, "a background command that ends", b.text("run_command", b.with("command", `printf 'a\342'; exit 4`, "background", true, "timeout_seconds", 100)), `{"exit_code":4,"stdout":"a`+"\uFFFD")

	contains(t, "endless code", b.text("run_code", b.with("code", "while True: print('y' * 9999)", "timeout_seconds", 2)), "bytes left out", "KeyboardInterrupt", "dropped some", "interrupted after 2s")
	contains(t, "a reset", b.text("run_code", b.with("code", "x", "reset", true)), "NameError")
	contains(t, "out of memory", b.text("run_command", b.with("command", "tail /dev/zero", "timeout_seconds", 600)), `"oom_killed":true`, "larger shape")

	b.run("mkdir /many; cd /many; touch {1000..1999}")
	seen := 0
	for more := true; more; {
		page := decode[toolArgs](t, b.text("list_files", b.with("path", "/many", "offset", seen)))
		equal(t, "a page's first", page["entries"].([]any)[0].(toolArgs)["name"], any(fmt.Sprint(1000+seen)))
		seen, more = seen+len(page["entries"].([]any)), page["next_offset"] != nil
	}
	equal(t, "entries", seen, 1000)

	data := randomBytes(5_000_000)
	b.call("write_file", b.with("path", "/big", "content", base64.StdEncoding.EncodeToString(data), "encoding", "base64"))
	equal(t, "a large file", b.run("sha256sum </big").Stdout, fmt.Sprintf("%x  -\n", sha256.Sum256(data)))
	contains(t, "its end", b.text("read_file", b.with("path", "/big", "offset", len(data)-300, "encoding", "base64")), base64.StdEncoding.EncodeToString(data[len(data)-300:])+"|")
}
