package dockerfile

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func mustParse(t rapid.TB, text string, options Options) *Plan {
	t.Helper()
	plan, err := Parse(text, options)
	if err != nil {
		t.Fatalf("%.300q: %v", text, err)
	}
	return plan
}

func localNames(plan *Plan) map[string]string {
	local := map[string]string{}
	for i, use := range plan.Images {
		local[use.Image] = fmt.Sprint("local/", i)
	}
	return local
}

const stages = `FROM golang AS Build
RUN make
FROM node AS web
COPY . .
FROM build AS test
FROM alpine
COPY --from=BUILD /a /a
`

func TestWhatATargetNeeds(t *testing.T) {
	for _, c := range []struct {
		text    string
		options Options
		images  string // each with its line
		base    string
	}{
		{stages, Options{}, "golang@1 alpine@6", "alpine"},
		{stages, Options{Target: "web"}, "node@3", "node"},
		{stages, Options{Target: "TEST", Base: "unused"}, "golang@1", "golang"},
		{"FROM a\nFROM b\nFROM c\nCOPY --from=1 x y", Options{}, "b@2 c@3", "c"},
		{"FROM a\nCOPY --link --from=b x y\nCOPY --from=a x y\nCOPY --from=b x y", Options{}, "a@1 b@2", "a"},
		{"FROM a\nRUN --mount=from=b,target=/b --mount=type=bind,from=c --mount=type=cache,target=/d ls --from=e", Options{}, "a@1 b@2 c@2", "a"},
		{"FROM scratch\nCOPY --from=a / /", Options{}, "a@2", "scratch"},
		{"FROM node AS node\nFROM node", Options{}, "node@1", "node"},
		{"FROM b AS a\nFROM c AS b\nCOPY --from=a x y", Options{}, "b@1 c@2", "c"},
		{"FROM $UNSET\nFROM --platform=linux/arm64 a\nFROM --platform=$BUILDPLATFORM b", Options{}, "b@3", "b"},

		{"ARG V=1\nARG I=\"a:$V\"\nFROM $I", Options{}, "a:1@3", "a:1"},
		{"ARG V=1\nARG I=a:$V\nFROM $I", Options{Args: map[string]string{"V": "2"}}, "a:2@3", "a:2"},
		{"FROM a:${V:-1}-$TARGETARCH", Options{Args: map[string]string{"V": "undeclared"}}, "a:1-amd64@1", "a:1-amd64"},
		{"FROM ${R:-r.io/x}/${I:-y/z}", Options{}, "r.io/x/y/z@1", "r.io/x/y/z"},
		{"ARG V=1.2\nFROM a:${V/./-}", Options{}, "a:1-2@2", "a:1-2"},
		{"ARG V=1\nFROM a\nARG V=2\nFROM b:$V", Options{}, "b:1@4", "b:1"},
		{"ARG V=1\nFROM a\nARG V=2\nCOPY --from=b:$V x y", Options{}, "a@2 b:2@4", "a"},
		{"ARG V=1\nFROM a\nARG V\nARG I=b:$V\nCOPY --from=$I x y", Options{}, "a@2 b:1@5", "a"},

		{"", Options{Base: "a"}, "a@0", "a"},
		{"# note\nCOPY --from=b x y", Options{Base: "a"}, "a@0 b@2", "a"},
		{"ARG V=1\nFROM b:$V", Options{Base: "a"}, "b:1@2", "b:1"},

		{"\ufefffrom a as b\r\n\r\nFROM \\\r\n  b\r\nCOPY --from=c x y\r\n", Options{}, "a@1 c@5", "a"},
		{"FROM a\nRUN <<EOF\nFROM b\nnonsense\nEOF\nCOPY --from=c x y", Options{}, "a@1 c@6", "a"},
		{"# escape=`\nFROM `\n a\nWORKDIR c:\\\nCOPY --from=b x y", Options{}, "a@2 b@5", "a"},
	} {
		plan := mustParse(t, c.text, c.options)
		var images []string
		for _, use := range plan.Images {
			images = append(images, fmt.Sprint(use.Image, "@", use.Line))
		}
		if got := strings.Join(images, " "); got != c.images || plan.Base != c.base {
			t.Errorf("%q, %v: %s on %s", c.text, c.options, got, plan.Base)
		}
	}
	if got := mustParse(t, stages, Options{Target: "bUILD"}).Target; got != "Build" {
		t.Errorf("the target is %q", got)
	}
}

func TestBareAndUsesContext(t *testing.T) {
	for text, want := range map[string]struct{ bare, context bool }{
		"":                                   {bare: true},
		"ARG V=1\nFROM a:$V\n# note":         {bare: true},
		"FROM a AS b\nFROM b":                {bare: true},
		"FROM a\nCOPY . .\nFROM b":           {bare: true},
		"FROM a AS b\nENV A=1\nFROM b":       {},
		"FROM a AS b\nCOPY . .\nFROM b":      {context: true},
		`COPY ["a b", "/c"]`:                 {context: true},
		"COPY --from=a x y":                  {},
		"COPY <<EOF /a\ntext\nEOF":           {},
		"ADD https://example.com/a /a":       {},
		"ADD https://example.com/a b /c/":    {context: true},
		"RUN --mount=target=/a ls":           {context: true},
		"RUN --mount=type=bind,target=/a ls": {context: true},
		"RUN --mount=type=bind,from=a ls":    {},
		"RUN --mount=type=cache,dst=/a ls":   {},
		"ONBUILD COPY . .":                   {},
	} {
		if plan := mustParse(t, text, Options{Base: "base"}); plan.Bare != want.bare || plan.UsesContext != want.context {
			t.Errorf("%q: bare %v, context %v", text, plan.Bare, plan.UsesContext)
		}
	}
}

func TestErrorsSayWhereAndWhy(t *testing.T) {
	many := "FROM a"
	for i := range api.MaxImagesPerBuild {
		many += fmt.Sprintf("\nCOPY --from=i%d x y", i)
	}
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"", 1, "a FROM must come first"},
		{"ARG A\n\nRUN ls\nFROM a", 3, "a FROM must come first"},
		{"FROM a\r\nRUN a \\\r\n b\r\nRNU c", 4, `"RNU" is not an instruction`},
		{"FROM a\nFROM a b", 2, "FROM takes an image"},
		{"FROM a AS 1st", 1, "FROM takes an image"},
		{"FROM --pull a", 1, "no flag --pull"},
		{"\nFROM --platform=linux/arm64 a", 2, "the platform is linux/arm64"},
		{"ARG I\nFROM $I", 2, `"$I" does not name an image`},
		{"FROM a\nCOPY --from=${I x y", 2, "does not name an image"},
		{"FROM a\n\nRUN <<EOF\nls", 3, "unterminated heredoc"},
		{"FROM a AS b\nCOPY --from=C x y\nFROM b AS c", 2, "stage C comes later"},
		{"FROM c AS b\nCOPY --from=c x y\nFROM b AS c", 2, "stage c comes later"},
		{"FROM a AS b\nCOPY --from=1 x y\nFROM b", 2, "stage 1 comes later"},
		{"FROM a\nCOPY --from=7 x y", 2, "no stage 7"},
		{"FROM a AS b\nCOPY --from=b x y", 2, "its own stage"},
		{"FROM a\nCOPY --from=0 x y", 2, "its own stage"},
		{"FROM a\nCOPY --parents a b", 2, "does not support --parents"},
		{"FROM a\nRUN --mount=type=secret,id=k,required=true ls", 2, "no secrets"},
		{"FROM a\nRUN --mount=required,type=ssh ls", 2, "no SSH agent"},
		{many, api.MaxImagesPerBuild + 1, "may use 32 images"},
		{"FROM scratch", 0, "adds nothing to scratch"},
		{"FROM a\x00", 0, "not UTF-8"},
		{"\xff\xfeFROM a", 0, "not UTF-8"},
		{strings.Repeat("\n", api.MaxDockerfileBytes+1), 0, "the limit is"},
	} {
		_, err := Parse(c.text, Options{})
		if api.ReasonOf(err) != api.ReasonInvalid || !strings.Contains(err.Error(), c.want) || strings.HasPrefix(err.Error(), fmt.Sprintf("line %d ", c.line)) != (c.line > 0) {
			t.Errorf("%.80q: %v", c.text, err)
		}
	}
	if _, err := Parse(stages, Options{Target: "other"}); api.ReasonOf(err) != api.ReasonInvalid || !strings.Contains(err.Error(), `no stage named "other"`) {
		t.Errorf("an unknown target: %v", err)
	}
}

func TestOnlyNeededStagesAreWarnedOfOrRefused(t *testing.T) {
	plan := mustParse(t, `FROM a
COPY --parents a b
RUN --mount=type=ssh --mount=type=secret,required ls
FROM a
RUN --mount=type=cache,target=/secret ls
RUN --mount=type=secret,id=required,required=false ls`, Options{})
	if len(plan.Warnings) != 1 || !strings.HasPrefix(plan.Warnings[0], "line 6 of the Dockerfile: the step runs without") {
		t.Errorf("warnings: %q", plan.Warnings)
	}
}

func TestAStepIsQuotedOnOneLine(t *testing.T) {
	plan := mustParse(t, "FROM a\nRUN a && \\\n  # why\n    b", Options{})
	if step, _ := plan.StepIn("STEP 2/2: "); step != (Step{2, "RUN a && b"}) {
		t.Errorf("the step is %+v", step)
	}
}

func TestExpansionIsBounded(t *testing.T) {
	allocatedMiB := func(text string) int {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if plan := mustParse(t, text+"FROM last", Options{}); plan.Base != "last" {
			t.Errorf("the base is %.80s", plan.Base)
		}
		runtime.ReadMemStats(&after)
		return int((after.TotalAlloc - before.TotalAlloc) >> 20)
	}
	long := strings.Repeat("x", 300)
	var variables strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&variables, "ARG A%d=x\n", i)
	}
	for name, text := range map[string]string{
		"doubling":             "ARG A=x\n" + strings.Repeat("ARG A=$A$A\n", 1000),
		"nested":               "ARG A=" + long + "\nARG B=${A//x/${A//x/${A//x/xxxx}}}\n",
		"nested, not in ASCII": "ARG é=" + long + "\nARG B=${é//x/${é//x/${é//x/xxxx}}}\n",
		"nested, special":      "ARG @=" + long + "\nARG B=${@//x/${@//x/${@//x/xxxx}}}\n",
		"squared, often":       "ARG A=" + long + "\n" + strings.Repeat("ARG B=${A//x/"+strings.Repeat("$A", 60)+"}\n", 100),
		"many variables":       variables.String() + "FROM a\n" + strings.Repeat("COPY --from=$A1 x y\n", 2000),
	} {
		// Under the race detector, each line costs the parser's regular expressions a new buffer.
		if mib := allocatedMiB(text) - allocatedMiB(strings.ReplaceAll(text, "$", "x")); mib > 100 {
			t.Errorf("%s: expansion took %d MiB", name, mib)
		}
	}
	if plan := mustParse(t, "ARG A=x\n"+strings.Repeat("ARG A=$A$A\n", 20)+"FROM $A", Options{}); len(plan.Base) != api.MaxImageNameBytes+1 {
		t.Errorf("a name that is too long has %d bytes", len(plan.Base))
	}
}

func TestRewrite(t *testing.T) {
	for text, want := range map[string]string{
		stages: "FROM local/0 AS Build\nRUN make\nFROM scratch AS web\nCOPY . .\nFROM Build AS test\nFROM local/1\nCOPY --from=Build /a /a\n",

		"ARG V=1\nfrom --platform=linux/amd64 \\\n  a:$V as b\n# a:$V\n  RUN a:$V": "ARG V=1\nFROM local/0 AS b\n\n# a:$V\n  RUN a:$V",
		"FROM a\nRUN --mount=from=bb,dst=/b \\\n --mount=ro,from=b cp --from=b x":  "FROM local/0\nRUN --mount=from=local/1,dst=/b \\\n --mount=ro,from=local/2 cp --from=b x",

		"FROM a\nFROM b\nCOPY --from=0 x y":               "FROM local/0\nFROM local/1\nCOPY --from=0 x y",
		"FROM a\nCOPY --from=\"b\" x y":                   "FROM local/0\nCOPY --from=\"local/1\" x y",
		"FROM a\nCOPY --from=${I:-b} x y":                 "FROM local/0\nCOPY --from=local/1 x y",
		"FROM a\nCOPY \\\n# --from=b\n --from=b x y":      "FROM local/0\nCOPY \\\n# --from=b\n --from=local/1 x y",
		"FROM a\nRUN <<EOF\nFROM a\nEOF":                  "FROM local/0\nRUN <<EOF_20a51c180619\nFROM a\nEOF_20a51c180619",
		"FROM a\nRUN <<'A' cat && <<-A sh\nA\n\tx\n\tA\n": "FROM local/0\nRUN <<'A_e3b0c44298fc' cat && <<-A_067892f9103f sh\nA_e3b0c44298fc\n\tx\nA_067892f9103f\n",
		"FROM a\nCOPY <<A /a\nx\nA":                       "FROM local/0\nCOPY <<A /a\nx\nA",
		"FROM a\nCOPY --link=true --from=b x --link":      "FROM local/0\nCOPY  --from=local/1 x --link",
		"\ufeffFROM a\r\nRUN ls\r\n":                      "FROM local/0\nRUN ls\n",
		"# escape=`\nFROM a\nCOPY --from=b`\n x y":        "# escape=`\nFROM local/0\nCOPY --from=local/1`\n x y",
		"# escape=`\nCOPY --from=b x y":                   "# escape=`\nFROM local/0\nCOPY --from=local/1 x y",
		"# an ARG before a FROM is lost\nARG A=1\nRUN $A": "# an ARG before a FROM is lost\nFROM local/0\nARG A=1\nRUN $A",
		"": "FROM local/0\n",
	} {
		plan := mustParse(t, text, Options{Base: "base"})
		if got := plan.Rewrite(localNames(plan)); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestStepIn(t *testing.T) {
	plan := mustParse(t, stages, Options{})
	for line, want := range map[string]Step{
		"STEP 1/2: FROM local/0":              {1, "FROM golang AS Build"},
		"[1/4] STEP 2/2: RUN make":            {2, "RUN make"},
		"no newline[4/4] STEP 2/2: COPY":      {7, "COPY --from=BUILD /a /a"},
		"[2/4] STEP 2/4: RUN an ONBUILD step": {3, "FROM node AS web"},
		"[2/4] STEP 4/4: COPY . .":            {4, "COPY . ."},
		"[5/5] STEP 1/1: FROM a":              {},
		"STEP 3/2: RUN make":                  {},
		"STEP 1/99999999999999999999: RUN":    {},
		"[4/4] COMMIT":                        {},
	} {
		if got, ok := plan.StepIn(line); got != want || ok != (want != Step{}) {
			t.Errorf("%q: %v, %v", line, got, ok)
		}
	}
	if got, _ := mustParse(t, "RUN ls", Options{Base: "a"}).StepIn("STEP 1/2: FROM local/0"); got != (Step{0, "FROM a"}) {
		t.Errorf("the FROM of a base: %v", got)
	}
}

func TestRewritingKeepsTheStagesAndEveryOtherLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines, names := []string{"ARG I=arg"}, []string{"a", "aa", "r.io/a:1", "$I", "${U:-b}"}
		for i := range rapid.IntRange(1, 5).Draw(t, "stages") {
			name := rapid.SampledFrom(names)
			lines = append(lines, fmt.Sprintf("FROM %s AS Stage%d", name.Draw(t, "from"), i))
			for _, step := range rapid.SliceOfN(rapid.SampledFrom([]string{
				"COPY --from=@ x y", "COPY --chown=1 \\\n --from=@\\\n x y", "RUN --mount=from=@,dst=/a --mount=ro,from=@ ls",
				"COPY . .", "# FROM a", "", "COPY <<EOF /f\nFROM a\nEOF",
			}), 0, 4).Draw(t, "steps") {
				for strings.Contains(step, "@") {
					step = strings.Replace(step, "@", name.Draw(t, "source"), 1)
				}
				lines = append(lines, strings.Split(step, "\n")...)
			}
			names = append(slices.Clone(names), fmt.Sprint("stage", i))
		}
		options := Options{Target: rapid.SampledFrom(names[5:]).Draw(t, "target")}
		plan := mustParse(t, strings.Join(lines, "\n"), options)
		local := localNames(plan)
		again := mustParse(t, plan.Rewrite(local), options)
		for i, line := range lines {
			if again.lines[i] != line && !strings.Contains(line, " AS ") && !strings.Contains(line, "from=") {
				t.Fatalf("%q became %q", line, again.lines[i])
			}
		}
		shape := func(p *Plan, rename func(string) string) []any {
			all := []any{len(p.lines), rename(p.Base), p.Bare, p.UsesContext, p.Target}
			for _, use := range p.Images {
				all = append(all, rename(use.Image), use.Line)
			}
			for _, s := range p.stages {
				all = append(all, s.name, s.needed, len(s.steps))
				for _, from := range s.sources {
					all = append(all, slices.Index(p.stages, from.stage))
				}
			}
			return all
		}
		want, got := shape(plan, func(name string) string { return local[name] }), shape(again, strings.Clone)
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAnyTextIsAPlanOrAnError(t *testing.T) {
	start := rapid.SampledFrom([]string{"FROM a", "FROM", "from a AS b", "ARG", "COPY", "ADD", "RUN", "ONBUILD", "ENV", "# escape=`", "#", "EOF", "", "\ufeff", "\\"})
	word := rapid.SampledFrom([]string{
		" ", " a", " b", " AS", " A=", " --from=", " --mount=from=", " --platform=", " --", " <<EOF", " [", "]", "scratch",
		"b", "0", "1", "-1", "$A", "${A", "//", ":-", "%", "}", "\"", "'", ",", "\\", "`", "\r", "é", "\u00a0",
	})
	line := rapid.Custom(func(t *rapid.T) string {
		return start.Draw(t, "start") + strings.Join(rapid.SliceOfN(word, 0, 4).Draw(t, "words"), "")
	})
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(line, 0, 8).Draw(t, "lines")
		options := Options{Base: rapid.SampledFrom([]string{"base", ""}).Draw(t, "base")}
		for from := range lines {
			for to := from; to <= len(lines); to++ {
				plan, err := Parse(strings.Join(lines[from:to], "\n"), options)
				if err != nil {
					if plan != nil || api.ReasonOf(err) != api.ReasonInvalid {
						t.Fatal(plan, err)
					}
					continue
				}
				local := localNames(plan)
				if text := plan.Rewrite(local); plan.Base != scratch && (local[plan.Base] == "" || !strings.Contains(text, "FROM "+local[plan.Base])) {
					t.Fatalf("%q is not the base of %q", plan.Base, text)
				}
			}
		}
	})
}
