//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

// snippet is a fenced block of the manual.
type snippet struct{ page, language, text string }

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// samples returns the blocks that are in any of the languages, in their pages' order.
func samples(t *testing.T, languages ...string) (all []snippet) {
	t.Helper()
	for _, pattern := range []string{"README.md", "docs/*.md", "sdk/*/README.md", "examples/*/README.md", "plugin/*.md"} {
		pages, _ := fs.Glob(os.DirFS(inRepository(t, ".")), pattern)
		for _, page := range pages {
			for _, block := range fence.FindAllStringSubmatch(readFile(t, inRepository(t, page)), -1) {
				if !slices.Contains([]string{"sh", "python", "ts", "json", "toml", ""}, block[1]) {
					t.Errorf("%s has a block in %s, which nothing runs", page, block[1])
				}
				if slices.Contains(languages, block[1]) {
					all = append(all, snippet{page, block[1], block[2]})
				}
			}
		}
	}
	if len(all) == 0 {
		t.Fatalf("the manual has no sample in %s", languages)
	}
	return all
}

// Each is a whole program, and runs where only the packed SDK is installed, unless it is of someone else's client.
func TestTheManualsPythonAndTypeScript(t *testing.T) {
	t.Parallel()
	s := clientServer(t)
	project := t.TempDir()
	for _, name := range []string{"node_modules", "package.json"} {
		check(t, os.Symlink(tool("packed/typescript/"+name), filepath.Join(project, name)))
	}
	all := samples(t, "python", "ts")
	compile := []string{"node", "node_modules/typescript/bin/tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022", "--lib", "es2022,esnext.disposable", "--types", "node"}
	for i, one := range all {
		name := fmt.Sprint("sample", i, map[string]string{"python": ".py", "ts": ".ts"}[one.language])
		check(t, os.WriteFile(filepath.Join(project, name), []byte(one.text), 0o644))
		if one.language == "ts" {
			compile = append(compile, name)
		}
	}
	runClient(t, s, project, compile...)
	for i, one := range all {
		t.Run(one.page, func(t *testing.T) {
			switch name := filepath.Join(project, fmt.Sprint("sample", i)); {
			case one.language == "ts":
				runClient(t, s, t.TempDir(), "node", name+".js")
			case regexp.MustCompile(`(?m)^(from|import) (eqvps|createos|inspect_ai)`).MatchString(one.text):
				runClient(t, s, t.TempDir(), tool("python/bin/python"), name+".py")
			default:
				runClient(t, s, t.TempDir(), tool("packed/python/bin/python"), name+".py")
			}
			live, err := s.Live()
			check(t, err)
			for _, sb := range live {
				equal(t, "what is left is one of the judge's VMs, which wait a little for more", sb.Labels["mayfly.judge"], "true")
			}
		})
	}
}

// standIns are for what a shell sample takes from the internet, or from a machine's own Mayfly.
var standIns = []string{
	"http://127.0.0.1:7780", "$MAYFLY_URL",
	"$(sudo cat /var/lib/mayfly/admin.key)", "$MAYFLY_API_KEY",
	"sudo bin/mayfly", "mayfly",
	"--egress example.com -- curl https://example.com", "--egress a.test -- curl -k https://a.test",
	"apt-get update && apt-get install -y jq", "curl a.test",
	"python:3.13-slim -- python -V", busybox + " -- true",
	"pip install numpy' --preload numpy", "true' --preload json",
	"-- pytest", "-- python3 -m unittest",
	"https://s3.example.com", "http://" + testbed.EmptyBucketHost,
	"samples.jsonl --problems humaneval", "all.jsonl --problems tasks.jsonl",
	"samples.jsonl --problems mbpp", "all.jsonl --problems tasks.jsonl",
}

// unrun gives, by their beginnings, the lines that cannot be run here. Of a mayfly command, the flags are still parsed.
var unrun = map[string]string{
	"make ":                               "it is what runs these tests",
	"sudo mayfly ":                        "it would change this machine's own Mayfly",
	"mayfly stop":                         "likewise",
	"claude ":                             "it is not installed",
	"pip install ":                        "the Makefile installs the SDKs, while it has a network",
	"npm install ":                        "likewise",
	"(cd sdk/typescript ":                 "likewise",
	"mayfly serve ":                       "it does not end",
	"curl -X POST 'http://127.0.0.1:1029": "it is for a guest, where TestASandboxPausesAndDeletesItself runs it",
	"echo pause >/run/self":               "likewise",
}

// forShell makes a script of a sample.
func forShell(text string) string {
	script := `trap 'kill $(jobs -p) 2>&- || true' EXIT` + "\n"
	for line := range strings.Lines(strings.NewReplacer(standIns...).Replace(text)) {
		for beginning := range unrun {
			if strings.HasPrefix(line, beginning) {
				command, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "sudo "), " #")
				if line = "\n"; strings.HasPrefix(command, "mayfly ") {
					line = command + " --help >/dev/null\n"
				}
			}
		}
		script += line
	}
	return script
}

// runShellSamples runs a page's in turn, since one may use what another made, in a directory that has the files they name.
func runShellSamples(t *testing.T, s *testbed.Server, page string, files map[string]string) {
	dir, home := writeFiles(t, files), writeFiles(t, map[string]string{".ssh/config": "", "bin/ssh": "#!/bin/sh\nexec /usr/bin/ssh -F ~/.ssh/config \"$@\"\n"})
	check(t, cmp.Or(os.Chmod(home+"/bin/ssh", 0o755), os.Symlink(testbed.Binary(), home+"/bin/mayfly")))
	if strings.HasPrefix(page, "examples/") {
		check(t, os.CopyFS(dir+"/example", os.DirFS(inRepository(t, filepath.Dir(page)))))
		dir += "/example"
	}
	for _, one := range samples(t, "sh") {
		if one.page == page {
			out := runClient(t, s, dir, "env", "HOME="+home, "TOKEN=secret", "INSPECT_EVAL_MODEL=mockllm/model", "PATH="+home+"/bin:"+tool("python/bin")+":"+os.Getenv("PATH"), "bash", "-euxo", "pipefail", "-c", forShell(one.text))
			if strings.Contains(out, `"reason":`) { // curl itself succeeds
				t.Errorf("the server refused something:\n%s", out)
			}
		}
	}
}

var sampleProject = map[string]string{"project/test_it.py": "import unittest\nclass It(unittest.TestCase):\n def test(self): open('report.txt', 'w').close()\n"}

// TestImagesTheManualsShellSamples runs every page's.
func TestTheFirstShellSamples(t *testing.T) {
	t.Parallel()
	s := clientServer(t)
	for _, page := range []string{"docs/api.md", "docs/cli.md"} {
		runShellSamples(t, s, page, sampleProject)
		leftNothing(t, s)
	}
	var manual strings.Builder
	for _, one := range samples(t, "sh") {
		manual.WriteString(one.text)
	}
	for pair := range slices.Chunk(standIns, 2) {
		contains(t, "the manual, for which there is a stand-in,", manual.String(), pair[0])
	}
}
