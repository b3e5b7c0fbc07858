//go:build linux && images

package e2e

import (
	"maps"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestImagesTheManualsShellSamples(t *testing.T) {
	t.Parallel()
	const patch = "--- a/requirements.txt\n+++ b/requirements.txt\n@@ -1 +1 @@\n-# none\n+# still none\n"
	check(t, internet.Push("registry.test/app:1", onBusybox(t, v1.Config{}, testbed.Tar(entry{Name: "usr/bin/npm", Content: "#!/bin/sh\nexec httpd -f -p 3000\n"}))))
	files := map[string]string{
		"Dockerfile": "FROM registry.test/app:1\nCMD [\"true\"]\n", "saved.tar": string(saved(t, onBusybox(t, v1.Config{}, testbed.Tar(entry{Name: "app/check", Content: "#!/bin/sh\n"})))),
		"test_it.py": sampleProject["project/test_it.py"], "requirements.txt": "# none\n", "fix.diff": patch, "a.diff": patch, "b.diff": patch, "src/main.c": "",
		"package.json": `{"scripts": {"test": "true"}}`, "package-lock.json": `{"lockfileVersion": 3, "packages": {"": {}}}`,
		"tasks.jsonl": `{"task_id": "sum", "tests": [{"input": "1 2\n", "output": "3\n"}]}`,
		"task.py":     "from inspect_ai import Task, task\nfrom inspect_ai.dataset import Sample\n@task\ndef one(): return Task([Sample('?', setup='true')])\n",
		"all.jsonl":   `{"task_id": "sum", "model": "a", "completion": "print(3)"}`,
	}
	maps.Copy(files, sampleProject)
	var pages []string
	for _, one := range samples(t, "sh") {
		pages = append(pages, one.page)
	}
	for _, page := range slices.Compact(pages) {
		t.Run(page, func(t *testing.T) { runShellSamples(t, imageServer(t), page, files) })
	}
}
