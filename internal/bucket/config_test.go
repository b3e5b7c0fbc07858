//go:build linux

package bucket

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func setEnvironment(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "hush-id", "AWS_SECRET_ACCESS_KEY": "hush-key\n", "AWS_SESSION_TOKEN": "hush-token", "AWS_REGION": "", "AWS_ENDPOINT_URL": "",
	} {
		t.Setenv(name, value)
	}
}

func TestParse(t *testing.T) {
	setEnvironment(t)
	for text, want := range map[string]string{
		"s3://abc":                                                 "s3://abc?region=us-east-1&path_style=false",
		" s3://a.b/c/d/?region=eu-west-1":                          "s3://a.b/c/d?region=eu-west-1&path_style=true",
		"s3://abc?endpoint=http://minio.test:9000/":                "s3://abc?endpoint=http://minio.test:9000&region=us-east-1&path_style=true",
		"s3://abc?endpoint=https%3A%2F%2Fs3.test&path_style=false": "s3://abc?endpoint=https://s3.test&region=us-east-1&path_style=false",
	} {
		if c, err := Parse(text); err != nil || c.String() != want || c.SecretKey != "hush-key" || c.SessionToken != "hush-token" {
			t.Errorf("%s is %v, error %v; want %s", text, c, err, want)
		}
	}
	for text, want := range map[string]string{
		"":                                  "has the form",
		"https://abc":                       "has the form",
		"s3://id:hush@abc":                  "must not hold credentials",
		"s3://id:hush/x@abc":                "must not hold credentials",
		"s3://abc?secret_key=hush":          "must not hold credentials",
		"s3://abc?endpoint=http://hush%40h": "must not hold credentials",
		"s3://minio:9000/abc":               "a server goes in",
		"s3://abc/../d":                     "prefix",
		"s3://abc?endpoint=s3.test":         "endpoint is",
		"s3://abc?endpoint=http://h/abc":    "with no path",
		"s3://abc?path_style=maybe":         "true or false",
		"s3://abc?regoin=x":                 "takes only",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestTheEnvironmentFillsInForTheURL(t *testing.T) {
	setEnvironment(t)
	t.Setenv("AWS_REGION", "auto")
	t.Setenv("AWS_ENDPOINT_URL", "https://r2.test")
	if c, _ := Parse("s3://abc"); c.Region != "auto" || c.Endpoint != "https://r2.test" {
		t.Errorf("got %v", c)
	}
	if c, _ := Parse("s3://abc?region=x&endpoint=http://y"); c.Region != "x" || c.Endpoint != "http://y" {
		t.Errorf("got %v", c)
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	if _, err := Parse("s3://abc"); err == nil || !strings.Contains(err.Error(), "AWS_SECRET_ACCESS_KEY") {
		t.Errorf("with no secret: %v", err)
	}
}

func TestAnyURLIsRefusedOrSurvivesBeingPrintedAndSent(t *testing.T) {
	setEnvironment(t)
	pieces := rapid.OneOf(rapid.StringN(0, 2, -1), rapid.SampledFrom([]string{
		"/", "/p", "..", "?", "&", "#", "%", "%2F", ":hush@", "?endpoint=http://h", "&endpoint=https://h:1", "?region=r", "&path_style=1", "&token=hush",
	}))
	rapid.Check(t, func(t *rapid.T) {
		c, err := Parse("s3://abc" + strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, "pieces"), ""))
		if shown := fmt.Sprintf("%v %+v %#v", err, c, c); strings.Contains(shown, "hush") {
			t.Fatalf("a secret is shown: %s", shown)
		}
		if err != nil {
			return
		}
		if again, err := Parse(c.String()); err != nil || again.String() != c.String() {
			t.Fatalf("%v is read back as %v, error %v", c, again, err)
		}
		c.Key = noise(1, 32)
		text, err := json.Marshal(c)
		check(t, err)
		var sent Config
		if check(t, json.Unmarshal(text, &sent)); !reflect.DeepEqual(c, sent) {
			t.Fatalf("%s is read back as %v", text, sent)
		}
	})
}
