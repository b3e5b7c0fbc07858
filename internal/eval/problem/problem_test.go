package problem

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/eval/records"
	"github.com/mayfly-vm/mayfly/internal/language"
)

func parse(text string) (*Problem, error) {
	row, err := records.Record{Text: []byte(text)}.Row()
	if err != nil {
		return nil, err
	}
	return fromRow(row)
}

const (
	humanEval = `{"task_id": "h", "prompt": "import re\ndef g(): pass\ndef f():\n", "test": "def check(c): g()", "entry_point": "f"}`
	checks    = "def check(c): g()\ncheck(f)"
	mbpp      = `{"task_id": 11.0, "text": "Do.", "code": "def f(): pass", "test_imports": ["import math"], "test_setup_code": "x = 1", "test_list": ["assert set(f())", "assert x"]}`
	rust      = `{"name": "r", "language": "rs", "prompt": "use std::fmt;\nfn f() {\n", "tests": "}\nfn main() { let candidate = f; }"}`
	rustMain  = "\nfn main() { let candidate = f; }"
	task      = `{"id": "t", "files": {"test": "1", "lib": "2"}, "editable": ["lib", "src/", "*.h"], "solution_file": "s", "test_command": "make", "tests": "x", "prompt": "", "language": "c"}`
)

func TestAnswersAreJoinedAsTheirHarnessesDo(t *testing.T) {
	mbppCases, sum := &api.Cases{{Test: "assert set(f())"}, {Test: "assert x"}}, api.Program{Code: "x", Cases: &api.Cases{{Stdin: "1\n2\n", Stdout: "3"}}}
	for _, c := range []struct {
		problem, sample string
		want            api.Program
	}{
		{humanEval, `"completion": "\tpass \r\n", "solution": "ignored"`, api.Program{Code: "import re\ndef g(): pass\ndef f():\n\tpass \r\n", Tests: checks}},
		{humanEval, `"completion": null, "solution": "def g(): 1"`, api.Program{Code: "def g(): 1", Tests: checks}},
		{humanEval, `"solution": "def f(): 1"`, api.Program{Code: "def f(): 1", Tests: "import re\ndef g(): pass\n\n" + checks}},
		{humanEval, "\"completion\": \"So:\\n```py\\ndef f(): 1\\n```\"", api.Program{Code: "import re\ndef g(): pass\ndef f(): 1\n", Tests: checks}},
		{humanEval, "\"completion\": \"```\\n    pass\\n```\"", api.Program{Code: "import re\ndef g(): pass\ndef f():\n    pass\n", Tests: checks}},
		{mbpp, `"completion": "a"`, api.Program{Code: "import math\na", Tests: "x = 1", Cases: mbppCases}},
		{mbpp, "\"solution\": \"```\\ndef f(): 1\\n```\\n```\\nprint(f(), 'a longer block')\\n```\"", api.Program{Code: "import math\ndef f(): 1\n", Tests: "x = 1", Cases: mbppCases}},
		{rust, `"completion": "  1"`, api.Program{Code: "use std::fmt;\nfn f() {\n  1", Tests: "}" + rustMain}},
		{rust, `"solution": "use std::fmt;\nfn f() {\n  1"`, api.Program{Code: "use std::fmt;\nfn f() {\n  1", Tests: "}" + rustMain}},
		{rust, `"solution": "use std::fmt;\nfn f() {\n}"`, api.Program{Code: "use std::fmt;\nfn f() {\n}", Tests: rustMain}},
		{rust, `"solution": "fn f() { 1 }"`, api.Program{Code: "fn f() { 1 }", Tests: rustMain}},
		{`{"id": 1, "tests": [{"input": "1\n2\n", "output": "3"}]}`, `"solution": "x"`, sum},
		{`{"id": 1, "inputs": [["1", "2"]], "outputs": ["3"]}`, `"solution": "x"`, sum},
		{`{"problem_id": 1, "input_output": "{\"inputs\": [\"1\\n2\\n\"], \"outputs\": [\"3\"]}"}`, `"solution": "x"`, sum},
		{`{"name": "n", "public_tests": {"input": [], "output": []}, "private_tests": {"input": ["1\n2\n"], "output": ["3"]}, "time_limit": {"seconds": 2}}`, `"completion": "x"`, sum},
		{task, `"completion": "a", "files": {"test": "no", "lib": "yes", "new": "no", "src/a/b": "yes", "c.h": "yes"}`, api.Program{Command: &api.Command{
			Run: "make", Files: map[string]string{"test": "1", "lib": "yes", "src/a/b": "yes", "c.h": "yes", "s": "a"},
		}}},
		{task, "\"completion\": \"```c\\na\\n```\\n```\\nits output\\n```\"", api.Program{Command: &api.Command{Run: "make", Files: map[string]string{"test": "1", "lib": "2", "s": "a\n"}}}},
		{rust, `"solution": "use std::fmt;\nfn f() {\n  1 }"`, api.Program{Code: "use std::fmt;\nfn f() {\n  1 }", Tests: rustMain}},
		{rust, `"solution": "\nuse std::fmt;\nfn f() {\n  { 1 }"`, api.Program{Code: "\nuse std::fmt;\nfn f() {\n  { 1 }", Tests: "}" + rustMain}},
	} {
		p, err := parse(c.problem)
		if err != nil {
			t.Fatalf("%s: %v", c.problem, err)
		}
		row, _ := records.Record{Text: []byte("{" + c.sample + "}")}.Row()
		r := &records.Reader{Row: row}
		if got := p.Program(p.Answer(r, true)); r.Err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s for %s:\n got %s, %v\nwant %s", c.sample, p.Format, records.Encode(got), r.Err, records.Encode(c.want))
		}
	}
}

func TestBadProblemsSayWhy(t *testing.T) {
	with := func(problem, more string) string { return "{" + more + ", " + problem[1:] }
	for text, says := range map[string]string{
		`{"task_id": 1, "prompt": ""}`:                 "HumanEval: prompt, test, entry_point",
		`{"test_list": ["a"]}`:                         `no "task_id" field`,
		strings.Replace(humanEval, "check", "test", 1): "does not define check",
		with(strings.Replace(humanEval, "def check", "check", 1), `"language": "java"`): "only for Python",
		with(humanEval, `"prompt": "again"`):                                            "appears twice",
		with(mbpp, `"test": "more"`):                                                    "EvalPlus's own file",
		with(mbpp, `"tests": []`):                                                       "two formats",
		strings.Replace(rust, `"rs"`, `"jl"`, 1):                                        `unknown language "jl"`,
		with(task, `"timeout": 2000`):                                                   "give seconds",
		strings.Replace(task, `"lib":`, `"../a":`, 1):                                   "not valid",
		`{"id": 1, "tests": [{"input": "1"}]}`:                                          "must be like",
		`{"id": 1, "inputs": ["1"], "outputs": [null]}`:                                 "an array of strings",
		`{"id": 1, "test_command": "make"}`:                                             "what a sample may write",
		`{"id": 1, "inputs": ["1"], "outputs": []}`:                                     "as many outputs",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", text, err, says)
		}
	}
}

func TestExtract(t *testing.T) {
	for text, want := range map[string]string{
		"'''python\ndef f(): 1\n'''\nBetter:\n'''Python\ndef f(): 2\n'''\n'''\nf() and a longer use\n'''": "def f(): 2\n",
		"'''bash\npip install a-long-name\n'''\n'''python\nx\n'''":                                        "x\n",
		"1. Do:\n   '''python\n   def f():\n       1\n   '''":                                             "def f():\n    1\n",
		"Here it is: '''python\r\ndef f(): 1\r\n'''\r\n":                                                  "def f(): 1\r\n",
		"    return 1\n'''\nUse:\n'''python\nprint(f(), 12345678)\n'''":                                   "    return 1\n",
		"def f():\n    x = 1 + (\n    '''\n    f()\n    '''\n    )":                                       "def f():\n    x = 1 + (\n    '''\n    f()\n    '''\n    )",
		"'''\ndef f(): 1'''\nDone.":                                                                       "def f(): 1\n",
		"'''\ndef g(): 1\n'''\n'''\ndef unused(): 1\n'''\n'''\ndef f(): g()\n'''":                         "def g(): 1\n\ndef f(): g()\n",
		"'''python\ndef f(): cut":                                                                         "def f(): cut",
		"    return 1\n'''\nThis works, and here is a long account of why.":                               "    return 1\n",
		"''''\ndef f():\n'''\n''''":                                                                       "def f():\n'''\n",
	} {
		ticks := strings.NewReplacer("'", "`")
		if got := extractCode(ticks.Replace(text), language.Python, "f"); got != ticks.Replace(want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	lines := func(from ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOf(rapid.SampledFrom(from)), func(all []string) string { return strings.Join(append(all, ""), "\n") })
	}
	prose, code := lines("", "Use `f`:", "* a ``b``"), lines("", "def f():", "    s = '```'", "        ```", "\treturn 1 ")
	rapid.Check(t, func(t *rapid.T) {
		want := code.Draw(t, "code")
		if got := extractCode(prose.Draw(t, "before")+"```python\n"+want+"```\n"+prose.Draw(t, "after"), language.Python, "f"); got != want {
			t.Fatalf("got %q", got)
		}
	})
}

func TestPublicSetsAreCheckedAndCached(t *testing.T) {
	content, requests := "tampered", 0
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests++; r.URL.Path == "/sets/ours.jsonl" {
			fmt.Fprint(w, content)
		}
	}))
	defer mirror.Close()
	t.Setenv(MirrorVariable, mirror.URL+"/sets/")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	set := public["mbpp"]
	set.url, set.sha256 = mirror.URL+"/home/ours.jsonl", fmt.Sprintf("%x", sha256.Sum256([]byte(mbpp)))
	public["ours"] = set
	locate := func() (string, error) { return Locate(t.Context(), "Ours", func(string) {}) }
	if _, err := locate(); err == nil || !strings.Contains(err.Error(), "should be "+set.sha256) {
		t.Fatalf("a wrong file: %v", err)
	}
	content = mbpp
	_, _ = locate()
	path, err := locate()
	if got, _ := os.ReadFile(path); err != nil || string(got) != mbpp || requests != 2 {
		t.Fatalf("%s, %v, after %d requests", got, err, requests)
	}
	_ = os.WriteFile(path, []byte("damaged"), 0o600)
	if _, err := locate(); err != nil || requests != 3 {
		t.Fatalf("a damaged copy: %v, after %d requests", err, requests)
	}
}

func TestFieldsThatAreNearlyOursAreDoubted(t *testing.T) {
	for field, want := range map[string]string{
		"expects": "expect", "setpu": "setup", "timeout_s": "timeout", "Image": "image", "work_dir": "workdir", "time-limit": "time_limit",
		"expect": "", "title": "", "source": "", "file": "", "difficulty": "", "": "",
	} {
		p, err := parse(fmt.Sprintf(`{%q: "x", %s`, field, task[1:]))
		if err != nil {
			t.Fatal(err)
		}
		if (p.Doubt == "") != (want == "") || (want != "" && !strings.HasSuffix(p.Doubt, fmt.Sprintf("%q?", want))) {
			t.Errorf("for %q the doubt is %q, and should suggest %q", field, p.Doubt, want)
		}
	}
}

func TestCompletionsThatLostTheirIndentAreNoticed(t *testing.T) {
	p, err := parse(humanEval)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		"return 1": true, "\r\n  # so\nx = 1\n    return x": true, "```\nreturn 1\n```": true,
		"    return 1\nprint(f())": false, "# so\n\treturn 1": false, "import os\ndef f(): 1": false, "": false, "```\n    return 1\n```": false,
	} {
		if got := p.Answer(&records.Reader{Row: records.Row{}.With(Completion, text)}, true).Unindented; got != want {
			t.Errorf("%q is unindented: %v, want %v", text, got, want)
		}
	}
}
