package try

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/internal/treesync"
)

// repository runs a script in one that has a commit, and returns its directory.
func repository(t *testing.T, script string) string {
	dir := t.TempDir()
	cmd := exec.Command("sh", "-ec", `git init -q; mkdir -p sub/dir; seq 20 >sub/a; echo b >sub/b; echo f >sub/dir/f; echo forced >sub/forced.env
		echo '*.env' >.gitignore; echo secret >sub/.env; ln -s /tmp sub/out
		git add .; git add -f sub/forced.env; git -c user.name=t -c user.email=t@example.test commit -qm first; cd sub
		save() { git add -A; git diff --cached --binary "$@" >../.git/patch; git reset -q --hard; }
		`+script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	return dir
}

func TestPatches(t *testing.T) {
	creates := func(path string) string {
		return `printf -- '--- /dev/null\n+++ b/` + path + `\n@@ -0,0 +1 @@\n+x' >../.git/patch`
	}
	for script, want := range map[string]string{
		`echo more >>a; save`:            "[] [a]",
		`echo more >>a; save --relative`: "[] [a]",
		`mkdir sub; echo x >sub/x; git add .; git -c user.name=t -c user.email=t@example.test commit -qm x; echo y >>sub/x; save --relative`: "[] [sub/x]",
		`echo x >../new; save`:                                 `"new", from the top of the repository, is outside`,
		`echo x >>../.gitignore; echo more >>a; save`:          `".gitignore", from the top`,
		`mv a 'né w'; rm b; save`:                              "[a b] [né w]",
		`chmod +x b; printf '\0\1' >bin; ln -s b l; save`:      "[] [b bin l]",
		`rm -r dir b; echo x >dir; mkdir b; echo y >b/c; save`: "[b dir dir/f] [b/c dir]",
		`echo more >>forced.env; save`:                         "[] [forced.env]",
		`echo other >b; save; echo mine >b`:                    "does not apply",
		`echo words >../.git/patch`:                            "No valid patches",
		`: >../.git/patch`:                                     "No valid patches",
		creates("new"):                                         "[] [new]",
		creates(".env"):                                        "already exists",
		creates("../escape"):                                   "invalid path",
		creates(".git/hooks/pre-commit"):                       "invalid path",
		creates("out/escape"):                                  "symbolic link",
		`printf 'diff --git a/.env b/leak\nsimilarity index 100%%\ncopy from .env\ncopy to leak\n' >../.git/patch`: "No such file",
	} {
		dir := repository(t, script)
		trial := &Trial{Dir: filepath.Join(dir, "sub")}
		var err error
		if trial.files, err = treesync.List(trial.Dir); err != nil {
			t.Fatal(err)
		}
		p, err := trial.loadPatch(t.Context(), filepath.Join(dir, ".git/patch"))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(p.gone, p.kept); (p.rejection == "" && got != want) || (p.rejection != "" && !strings.Contains(p.rejection, want)) {
			t.Errorf("%s: got %s, %q; want %s", script, got, p.rejection, want)
		}
		p.remove()
	}
}

func TestLockfiles(t *testing.T) {
	trial := &Trial{Setup: "sh ./scripts/setup.sh && pip install -r=deps.in; cd web && sh i.sh ../up.sh", Lockfiles: []string{"tools/*.cfg"}}
	for name, want := range map[string]bool{
		"go.sum": true, "web/package-lock.json": true, "requirements-dev.txt": true, "requirements/base.in": true, "scripts/setup.sh": true,
		"deps.in": true, "web/i.sh": true, "up.sh": true, "web/xi.sh": false, "a/tools/x.cfg": true, "x.cfg": false, "main.go": false, "lock.py": false,
	} {
		if trial.isLockfile(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
