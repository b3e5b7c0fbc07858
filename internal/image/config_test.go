//go:build linux

package image

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

func TestParseConfig(t *testing.T) {
	for text, want := range map[string]Config{
		"":     {},
		"null": {},
		`{"Env":null,"Cmd":null,"OnBuild":[],"Labels":{"a":"b"},"Other":1}`: {},

		`{"User":"ann:staff","WorkingDir":"app/../srv/"}`: {Defaults: protocol.Defaults{User: "ann:staff", Dir: "/srv"}},
		`{"Env":["A=1","B=x=y","A=2","C=","D","=e"]}`:     {Defaults: protocol.Defaults{Env: map[string]string{"A": "2", "B": "x=y", "C": ""}}},
		`{"Cmd":["-c","ls"],"Entrypoint":["sh"]}`:         {Command: []string{"sh", "-c", "ls"}},
		`{"OnBuild":["RUN ls"]}`:                          {Triggers: true},

		`{"Cmd":["` + strings.Repeat("x", api.MaxStartBytes+1) + `"]}`:           {},
		`{"Labels":{"mayfly.start":"{\"command\":[\"db\"],\"ready_port\":80}"}}`: {Start: &api.Start{Command: []string{"db"}, ReadyPort: 80}},
	} {
		if want.Text = []byte(cmp.Or(text, "{}")); want.Env == nil {
			want.Env = map[string]string{}
		}
		if got, err := ParseConfig([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.80s: %+v, %.80q, %+v, %v, %v", text, got.Defaults, got.Command, got.Start, got.Triggers, err)
		}
	}
}

func TestABadConfigIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{`:                                  "cannot be read",
		`{"Env":"A=1"}`:                      "cannot be read",
		`{"Env":["A=\u0000"]}`:               "NUL",
		`{"User":"\u0000"}`:                  "NUL",
		`{"WorkingDir":"\u0000"}`:            "NUL",
		`{"Labels":{"mayfly.start":"db"}}`:   "label mayfly.start",
		`{"Labels":{"mayfly.start":"null"}}`: "needs a command",

		`{"Env":["A=` + strings.Repeat("x", api.MaxEnvBytes) + `"]}`:     "too long",
		`{"User":"` + strings.Repeat("x", api.MaxUserBytes+1) + `"}`:     "too long",
		`{"WorkingDir":"` + strings.Repeat("x", api.MaxPathBytes) + `"}`: "too long",
	} {
		if _, err := ParseConfig([]byte(text)); api.ReasonOf(err) != api.ReasonInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: %v", text, err)
		}
	}
}
