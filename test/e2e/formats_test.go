//go:build linux

package e2e

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

type object = map[string]any

// inMultiPLE is one problem, to add two numbers, laid out as MultiPL-E's translators do. Its answers are right,
// wrong, not a program, and an exit before the tests; and then a whole program in Markdown, and one for stdin.
var inMultiPLE = map[string]struct {
	prompt, tests string
	answers       [4]string
	fenced, main  string
}{
	"sh": {
		"#!/bin/bash\n# Add.\nadd() {\n", "}\n\ncandidate() {\n    add \"$@\"\n}\n\nset -e\nrun_test() {\n    [[ $(candidate \"2\" \"3\") = \"5\" ]]\n}\n\nrun_test",
		[4]string{"    echo $(($1 + $2))", "    echo 6", "    if (", "    echo 6\n}\nexit 0\nf() { :"},
		"add() {\n    echo $(($1 + $2))\n}", "read a b; echo $((a + b))",
	},
	"js": {
		"//Add.\nfunction add(a, b){\n", "const assert = require('node:assert');\n\nfunction test() {\n  let candidate = add;\n  assert.deepEqual(candidate(2, 3),5);\n}\n\ntest();",
		[4]string{"  return a + b;\n}", "  return 6;\n}", "  return (;\n}", "  process.exit(0);\n}"},
		"const add = (a, b) => a + b;", "console.log(require('fs').readFileSync(0, 'utf8').split(' ').reduce((a, b) => +a + +b))",
	},
	"rs": {
		"/// Add.\nfn add(a: isize, b: isize) -> isize {\n", "}\n\nfn main() {\n    let candidate = add;\n    assert_eq!(candidate(2, 3), 5);\n}\n",
		[4]string{"    a + b", "    a * b", "    \"five\"", "    std::process::exit(0)"},
		"fn add(a: isize, b: isize) -> isize {\n    a + b\n}",
		`fn main() { let s = std::io::read_to_string(std::io::stdin()).unwrap(); println!("{}", s.split_whitespace().map(|w| w.parse::<i32>().unwrap()).sum::<i32>()); }`,
	},
	"go_test.go": {
		"package add_test\n\nimport (\n    \"testing\"\n    \"fmt\"\n)\n\n// Add.\nfunc add(a int, b int) int {\n",
		"func TestAdd(t *testing.T) {\n  candidate := add\n  if fmt.Sprint(candidate(2, 3)) != \"5\" {\n    t.Errorf(\"wrong\")\n  }\n}\n",
		[4]string{"    return a + b\n}", "    return 6\n}", "    return \"five\"\n}", "    return 6\n}\nfunc TestMain(*testing.M) {}"},
		"package main\n\nimport \"math\"\n\nfunc add(a int, b int) int { return int(math.Abs(float64(a + b))) }",
		"package main\nimport \"fmt\"\nfunc main() { var a, b int; fmt.Scan(&a, &b); fmt.Println(a + b) }",
	},
}

func scoresLanguage(t *testing.T, s *testbed.Server, name string) {
	t.Helper()
	l := inMultiPLE[name]
	problems := writeSamples(t,
		encode(object{"name": "add", "language": name, "prompt": l.prompt, "tests": l.tests}),
		encode(object{"task_id": "sum", "tests": []object{{"input": "2 3\n", "output": "5\n"}, {"input": "1 1\n", "output": "2\n"}}}))
	samples := []string{
		encode(object{"name": "add", "completions": l.answers}),
		encode(object{"name": "add", "completion": "Like so:\n```\n" + l.fenced + "\n```\n"}),
		encode(object{"task_id": "sum", "language": name, "solution": l.main}),
	}
	for _, isolation := range isolations {
		_, rows := scoreOn(t, s, problems, samples, "--isolation", isolation, "--extract")
		equal(t, fmt.Sprint(name, " in ", isolation, rows), kinds(rows), "passed,failed,failed,failed,passed,passed")
		contains(t, "one that does not compile", strings.ToLower(rows[2].Mayfly.Exception+rows[2].Mayfly.Output), "error")
		contains(t, "an early exit", rows[3].Result, "status 0 before the tests")
	}
}

func TestEvalBash(t *testing.T) {
	t.Parallel()
	scoresLanguage(t, srv, "sh")
}

func TestEvalTasksWithASetup(t *testing.T) {
	t.Parallel()
	s := imageServer(t)
	const setup = `echo "import os; HOST, PID = '$(busybox wget -qO- http://a.test)', os.getpid()" >/usr/lib/python3/dist-packages/fetched.py`
	problems := writeSamples(t, encode(object{"task_id": 1, "test_list": []string{"assert fetched.HOST == 'a.test' and fetched.PID != os.getpid()"}}))
	_, rows := scoreOn(t, s, problems, []string{`{"task_id": 1, "completion": "import fetched, os"}`}, "--setup", setup, "--preload", "fetched")
	equal(t, "with a module that was fetched, and imported in another process", kinds(rows), "passed")
	if !full {
		return
	}
	eval := func(problems string, flags ...string) outcome {
		samples := writeSamples(t, `{"task_id": 1, "completion": "import fetched, os"}`)
		return newCLI(t, append([]string{"eval", samples, "--problems", problems}, flags...)...).local(s).run()
	}
	contains(t, "with the setup's host denied", eval(problems, "--setup", setup, "--setup-egress", "b.test", "--preload", "fetched").ok(t), "0 passed, 1 failed")
	eval(problems, "--preload", "fetched").failed(t, 1, "cannot preload fetched")
	eval(problems, "--setup", "echo it went wrong; exit 3").failed(t, 1, "the setup failed", "it went wrong")
	eval(problems, "--rootfs", busybox).failed(t, 1, "python3: command not found")

	problems = writeSamples(t,
		encode(object{
			"task_id": "own", "image": busybox, "shape": small, "timeout": "20s", "workdir": "/app", "solution_file": "answer", "editable": []string{"notes"},
			"files": object{"url": "http://a.test", "test.sh": `cmp answer fetched && [ "$(cat notes)$FROM_BASE" = newyes ] && ! wget -T 1 $(cat url)`, "notes": "old"},
			"setup": `wget -O fetched "$(cat url)"`, "test_command": "sh test.sh",
		}),
		encode(object{"task_id": "lost", "image": "nope", "solution_file": "a", "test_command": "true"}))
	samples := writeSamples(t,
		`{"task_id": "own", "completion": "a.test", "files": {"notes": "new"}}`,
		`{"task_id": "own", "files": {"answer": "b", "test.sh": "true"}}`,
		`{"task_id": "lost", "completion": ""}`)
	newCLI(t, "eval", samples, "--problems", problems).local(s).run().failed(t, 1, "1 sample could not be judged", `unknown rootfs "nope"`)
	equal(t, "tasks", kinds(decodeLines[resultRow](t, readFile(t, samples+"_results.jsonl"))), "passed,failed,system error")
	newCLI(t, "eval", "debug", samples+"_results.jsonl", "1", "--", ".judge/rerun").local(s).run().ok(t)
}

// evalPlusSet is ours, in EvalPlus's format. Some ids and names are MBPP's, for the rules that go with them.
// Each sample has the statuses that the evalplus package gives it, which TestImagesEvalPlusAgrees checks.
var evalPlusSet = []struct {
	id, function, parameters, solution, base, plus string
	atol                                           float64
	samples                                        [][2]string
}{
	{"HumanEval/0", "largest", "xs", "return max(xs)", "[[[1, 2]], [[3]]]", "[[[-5, -2]], [[Infinity, 1]]]", 0, [][2]string{
		{"return sorted(xs).pop()", "pass pass"}, {"return max([0] + xs)", "pass fail"}, {"return xs[0] if xs[0] > 0 else -2", "fail pass"},
		{"return (", "fail fail"}, {"import sys; sys.exit(0)", "fail fail"}, {"print(xs); return max(xs) * 1.0", "pass pass"},
		{"import time; time.sleep(0 if xs[0] > 0 else 100); return max(xs)", "pass fail"}, {"open('f', 'w'); return max(xs)", "fail fail"},
	}},
	{"HumanEval/1", "thirds", "n", "return [i / 3 for i in range(n)]", "[[2], [0]]", "[[500]]", 0, [][2]string{
		{"return [i * 0.3333333 for i in range(n)]", "pass pass"}, {"return [i * 0.333333 for i in range(n)]", "pass fail"},
		{"return tuple(i / 3 for i in range(n))", "fail fail"}, {"return [i / 3 for i in range(n + 1)]", "fail fail"},
	}},
	{"HumanEval/2", "root", "x", "return x ** 0.5", "[[4], [2]]", "[[1e6], [0]]", 0.01, [][2]string{
		{"return round(x ** 0.5, 2)", "pass pass"}, {"return round(x ** 0.5)", "fail pass"}, {"return str(x ** 0.5)", "fail fail"},
	}},
	{"Mbpp/2", "similar_elements", "a, b", "return tuple(x for x in a if x in b)", "[[[1, 2, 3], [3, 2]]]", "[[[], []]]", 0, [][2]string{
		{"return [x for x in b if x in a]", "pass pass"}, {"return (a + ())[1:]", "pass pass"}, {"return a + []", "fail fail"},
	}},
	{"Mbpp/737", "check_str", "s", "import re; return re.match('[aeiou]', s)", `[["an"], ["no"]]`, `[[""]]`, 0, [][2]string{
		{"return s[0] in 'aeiou'", "pass fail"}, {"return s if s[:1] == 'a' else None", "pass pass"}, {"return 'yes'", "fail fail"},
	}},
	{"Mbpp/252", "convert", "z", "return (z.real, z.imag)", `[["(1+2j)"]]`, "{}", 0, [][2]string{
		{"return (z.real + 1e-9, z.imag)", "pass pass"}, {"return [z.real, z.imag]", "fail pass"},
	}},
}

// evalPlusFiles returns the problems, samples and statuses whose ids have a prefix.
func evalPlusFiles(prefix string) (problems, samples, statuses []string) {
	for _, p := range evalPlusSet {
		if !strings.HasPrefix(p.id, prefix) {
			continue
		}
		prompt := fmt.Sprintf("def %s(%s):\n", p.function, p.parameters)
		row := encode(object{"task_id": p.id, "prompt": prompt, "entry_point": p.function, "canonical_solution": "    " + p.solution, "contract": "", "atol": p.atol})
		problems = append(problems, fmt.Sprintf(`%s, "base_input": %s, "plus_input": %s}`, strings.TrimSuffix(row, "}"), p.base, p.plus))
		for i, s := range p.samples {
			sample := object{"task_id": p.id, "completion": "    " + s[0]}
			if i%2 == 1 {
				sample = object{"task_id": p.id, "completion": "ignored", "solution": prompt + "    " + s[0]}
			}
			samples, statuses = append(samples, encode(sample)), append(statuses, s[1])
		}
	}
	return problems, samples, statuses
}

func TestEvalPlus(t *testing.T) {
	t.Parallel()
	problems, samples, statuses := evalPlusFiles("")
	for _, isolation := range isolations[times(1, 0):] {
		r, rows := score(t, writeSamples(t, problems...), samples, "--isolation", isolation, "--timeout", "1s")
		for i, row := range rows {
			equal(t, samples[i]+": "+row.Result, row.Base+" "+row.Plus, statuses[i])
			equal(t, samples[i], *row.Passed, statuses[i] == "pass pass")
		}
		contains(t, "a wrong answer", rows[1].Result, "call 1: [[-5, -2]] gave 0, not -2")
		equal(t, "the base score is higher", cmp.Or(r.Base, &r).PassAtK["1"] > r.PassAtK["1"], true)
	}
	broken := writeSamples(t, strings.Replace(problems[0], "return max(xs)", "import missing", 1))
	out := filepath.Join(t.TempDir(), "out")
	mayfly(t, "eval", writeSamples(t, samples[0]), "--problems", broken, "--out", out).failed(t, 1, "could not be judged", "the reference did not pass", "missing")
}
