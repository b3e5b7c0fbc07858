//go:build linux && chart

package deploy

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestLint(t *testing.T) {
	for _, values := range []string{least, most} {
		newTools(t).run("helm", "lint", "--strict", chart, "--values", values)
	}
}

func TestWrongValuesAreRefused(t *testing.T) {
	for setting, want := range map[string]string{
		"image.repository=":               "repository",
		"database.url=":                   "database",
		"database.existingSecret=as-well": "database",
		"bucket.secretAccessKey=":         "bucket",
		"bucket.url=s3://id:key@name":     "bucket",
		"api.replica=3":                   "replica",
		"api.metricsPort=7780":            "metricsPort",
		"host.drainSeconds=0":             "drainSeconds",
		"host.dataDir=relative":           "dataDir",
	} {
		_, err := newTools(t).try("", "helm", "template", chart, "--values", least, "--set", setting)
		if err == nil || !strings.Contains(err.Error(), "schema") || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: %v", setting, err)
		}
	}
}

func TestAHostHasTimeToDrain(t *testing.T) {
	for _, values := range []string{least, most} {
		all := newTools(t).render(values)
		pod := all[slices.IndexFunc(all, func(m manifest) bool { return m.Kind == "DaemonSet" })].Spec.Template.Spec
		var drain time.Duration
		for _, arg := range pod.Containers[0].Args {
			if text, ok := strings.CutPrefix(arg, "--drain-on-stop="); ok {
				drain, _ = time.ParseDuration(text)
			}
		}
		if drain <= 0 || time.Duration(pod.Grace)*time.Second <= drain {
			t.Errorf("%s: it drains for %v, and is killed after %d s", values, drain, pod.Grace)
		}
	}
}

// The API server accepts a pod that names a missing Secret, which then never starts.
func TestPodsGetTheirSecrets(t *testing.T) {
	for values, existing := range map[string][]string{
		least: nil,
		most:  {"postgres/uri", "s3/AWS_ACCESS_KEY_ID", "s3/AWS_SECRET_ACCESS_KEY", "keys/join.token"},
	} {
		all, present, needed := newTools(t).render(values), slices.Clone(existing), map[string][]string{}
		for _, m := range all {
			for key := range m.Data {
				present = append(present, m.Metadata.Name+"/"+key)
			}
		}
		if existing != nil && len(present) > len(existing) {
			t.Errorf("it makes Secrets beside the existing ones: %v", present)
		}
		for _, m := range all {
			for _, c := range m.Spec.Template.Spec.Containers {
				for _, env := range c.Env {
					if secret := env.ValueFrom.Secret; secret.Name != "" && !secret.Optional {
						needed[m.Kind] = append(needed[m.Kind], env.Name)
						if !slices.Contains(present, secret.Name+"/"+secret.Key) {
							t.Errorf("%s: %v is not among %v", env.Name, secret, present)
						}
					}
				}
			}
		}
		if len(needed["Deployment"]) != 3 || !slices.Equal(needed["DaemonSet"], []string{"MAYFLY_JOIN_TOKEN"}) {
			t.Errorf("%s: the pods take %v", values, needed)
		}
	}
}
