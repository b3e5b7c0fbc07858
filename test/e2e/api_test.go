//go:build linux

package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestBadRequestsNameTheCauseAndTheRemedy(t *testing.T) {
	b := createOn(t, srv, api.CreateRequest{Name: "taken"})
	before, err := srv.Client.Whoami(t.Context())
	check(t, err)
	const create, judge = "POST /v1/sandboxes", "POST /v1/judge"
	exec := "POST " + b.path("/exec")
	with := func(fields string) string { return `{"shape":"s-1vcpu-1gb",` + fields + `}` }
	long := func(n int) string { return strings.Repeat("x", n) }
	for _, c := range []struct {
		route, body string
		status      int
		says        string // parts of the message, separated by |
	}{
		{create, `{"shape":"huge"}`, 400, `unknown shape "huge"|s-1vcpu-1gb`},
		{create, ``, 400, "shape is required|s-1vcpu-1gb"},
		{create, `{"shape":`, 400, "not valid JSON|one JSON object"},
		{create, `[]`, 400, "expected object|/openapi.json"},
		{create, with(`"disk_mib":"big"`), 400, "disk_mib|expected integer"},
		{create, with(`"disk_mib":5`), 400, "disk_mib|multiple of 10240"},
		{create, with(`"rootfs":"devbox"`), 400, `unknown rootfs "devbox"|devbox:1`},
		{create, with(`"name":"Not OK"`), 400, "Not OK|lower-case"},
		{create, with(`"name":"taken"`), 409, "already named|another name"},
		{create, with(`"envs":{"1A":"x"}`), 400, "1A|underscores"},
		{create, with(`"envs":{"A":"\u0000"}`), 400, "NUL"},
		{create, with(`"envs":{"A":"` + long(api.MaxEnvValueBytes) + `"}`), 400, "limit|file"},
		{create, with(`"labels":{"":"x"}`), 400, "label key|128"},
		{create, with(`"region":"` + long(api.MaxCreateBodyBytes) + `"`), 413, "too large|1048576|send less"},
		{create, with(`"egress":["https://example.com/x"]`), 400, "https://example.com/x|example.com:443"},
		{create, with(`"egress":["a.test","*.*.test"]`), 400, "*.*.test|wildcard"},
		{create, with(`"egress":["@pypi"]`), 400, "@pypi|not a preset"},
		{create, with(`"egress":["*","@none"]`), 400, "@none|with others"},
		{create, with(`"ssh_pubkeys":["k"]`), 400, "SSH key 1|.pub file"},
		{create, with(`"timeout_minutes":1`), 400, "timeout_minutes|2 and 1440"},
		{create, with(`"timeout_minutes":1441`), 400, "timeout_minutes|2 and 1440"},
		{create, with(`"sigterm_before_expiry":true`), 400, "needs timeout_minutes"},
		{create, with(`"auto_pause_after_seconds":-1`), 400, "auto_pause_after_seconds|60 and 86400"},
		{create, with(`"destroy_after_idle_seconds":1`), 400, "destroy_after_idle_seconds|5 and 86400"},
		{create, with(`"snapshot_id":"snap_1"`), 404, "snap_1|list them"},
		{create, with(`"cold_boot":true`), 400, "needs a snapshot|snapshot_id"},
		{create, with(`"networks":[{"id":"n"}]`), 404, "no network|list them"},
		{create, with(`"env":{"A":"b"}`), 400, `use "envs"`},
		{create, with(`"egress_rules":["a.test"]`), 400, `use "egress"`},
		{"POST " + b.path("/fork"), `{"firewall":["a.test"]}`, 400, `use "egress"`},
		{exec, `{"cmd":"true","timeout":1}`, 400, `use "timeout_ms"`},
		{exec, `{}`, 400, "cmd"},
		{exec, `{"cmd":""}`, 400, "cmd is empty"},
		{exec, `{"cmd":"true","cwd":"tmp"}`, 400, "absolute"},
		{exec, `{"cmd":"true","timeout_ms":-1}`, 400, "timeout_ms"},
		{exec, `{"cmd":"true","encoding":"hex"}`, 400, "encoding|base64"},
		{exec, `{"cmd":"true","encoding":"base64","stdin":"!"}`, 400, "stdin|base64"},
		{exec, `{"cmd":"true","keep_stdin":true}`, 400, "needs stream"},
		{exec, `{"cmd":"true","args":["` + long(api.MaxArgBytes+1) + `"]}`, 400, "argument|limit"},
		{exec, `{"cmd":"cat","stdin":"` + long(api.MaxExecBodyBytes) + `"}`, 413, "too large|file"},
		{exec + "?stream=true", `{"cmd":"a\u0000b"}`, 400, "NUL"},
		{judge, `{"programs":[` + strings.Repeat("{},", 1_000_000) + `{}]}`, 413, "200000 values|less"},
		{judge, `{"programs":[]}`, 400, "1 to 1000"},
		{judge, `{"programs":[{"code":"x","tests":" "}]}`, 400, "no tests"},
		{judge, `{"programs":[{"code":"","tests":"1"}],"isolation":"thread"}`, 400, "isolation|vm, process"},
		{judge, `{"programs":[{"code":"","tests":"1"}],"set_up":"pip install x"}`, 400, "set_up|unexpected"},
		{judge, `{"programs":[{"code":"","tests":"1"}],"time_limit_ms":-1}`, 400, "time_limit_ms"},
		{"GET /v1/sandboxes/sb-nope", "", 404, "sb-nope|list"},
		{"GET /v1/sandboxes?status=asleep", "", 400, "asleep|running"},
		{"GET /v1/sandboxes?limit=x", "", 400, "limit|integer"},
		{"GET /v1/sandboxes?labels=a", "", 400, "JSON object"},
		{"GET /v2/nope", "", 404, "no route|/openapi.json"},
		{"PUT /v1/sandboxes", "", 405, "GET or POST"},
		{"POST " + b.path("/checkpoints"), "", 501, "does not support checkpoints"},
		{"POST /v1/sandboxes/sb-none/pause", "", 404, "sb-none"},
		{"POST " + b.path("/fork"), `{"count":257}`, 400, "count|256"},
		{"POST " + b.path("/fork"), `{"count":-1}`, 400, "count|256"},
		{"POST " + b.path("/fork"), `{"count":2,"name":"a"}`, 400, "single child"},
		{"POST " + b.path("/fork"), `{"name":"taken"}`, 409, "already named"},
		{"POST " + b.path("/fork"), `{"paused":true}`, 400, `use "start_paused"`},
		{"POST " + b.path("/fork"), `{"bandwidth_quota_bytes":1}`, 400, "bandwidth_quota_bytes"},
		{"POST " + b.path("/fork"), `{"timeout_minutes":1}`, 400, "timeout_minutes"},
		{"POST " + b.path("/snapshots"), `{"type":"memory"}`, 400, "full, disk"},
		{"POST " + b.path("/snapshots"), `{"kind":"disk"}`, 400, "kind|unexpected"},
		{"POST " + b.path("/snapshots"), `{"name":"../up"}`, 400, "../up|letters"},
		{"POST " + b.path("/rollback"), `{}`, 400, "snapshot_id"},
		{"POST " + b.path("/rollback"), `{"snapshot_id":""}`, 404, "no snapshot"},
		{"POST " + b.path("/resize"), `{"disk_mib":15000}`, 400, "multiple of 10240"},
		{"POST " + b.path("/resize"), `{"disk_mib":0}`, 400, "only grow"},
		{"DELETE /v1/snapshots/none", "", 404, "none"},
		{"GET " + b.path("/timeline?cursor=5"), ``, 400, "not a cursor|next"},
		{"GET /v1/usage?from=yesterday", ``, 400, "from|2027-01-31"},
		{"GET /v1/usage?from=2001-01-01&bucket=hour", ``, 400, "4000 hours|by the day"},
		{"GET /v1/usage/export?from=2002-01-01&to=2001-01-01", ``, 400, "from must be before to"},
		{"POST /v1/keys", `{"name":"admin.key"}`, 400, "name|other than"},
		{"POST /v1/admin/accounts", `{"id":"Ann Smith"}`, 400, "Ann Smith|lower-case"},
		{"POST /v1/admin/accounts", `{"id":"admin"}`, 409, "already|new key"},
		{"POST /v1/admin/accounts", `{"id":"a","quotas":{"cpus":1}}`, 400, "cpus|vcpus"},
		{"PATCH /v1/admin/accounts/admin", `{"suspended":true}`, 409, "cannot be suspended"},
		{"POST /v1/admin/accounts/nobody/credits", `{"amount_microcredits":1}`, 404, "nobody|list"},
		{"PATCH /v1/admin/settings", `{"cpu_rule_seconds":1}`, 400, "cpu_rule_seconds|10 and 3600"},
		{"PATCH /v1/admin/settings", `{"shape_hour_microcredits":{"huge":1}}`, 400, "huge|s-1vcpu-1gb"},
		{"PUT " + b.path("/egress"), `{"rules":["a.test"]}`, 400, "egress"},
		{"PUT " + b.path("/egress"), `{"egress":["a.test:99999"]}`, 400, "a.test:99999|65535"},
		{"POST " + b.path("/bandwidth/recharge"), `{"add_bytes":0}`, 400, "add_bytes|100 GiB"},
		{"POST " + b.path("/urls"), `{"port":70000}`, 400, "port|65535"},
		{"POST " + b.path("/urls"), `{"port":22}`, 403, "reserved"},
		{"POST " + b.path("/networks"), `{"id":""}`, 404, "no network"},
		{"POST " + b.path("/fork"), `{"networks":[{"id":"n"}]}`, 400, "source's networks"},
		{"POST /v1/networks", `{"name":"A b"}`, 400, "lower-case"},
		{"GET /v1/sandboxes/by-ip/logs", ``, 400, "not an IPv4 address"},
		{"PATCH " + b.path(""), `{"auto_pause_after_seconds":0}`, 400, "60 and 86400"},
		{"PATCH " + b.path(""), `{"name":"other"}`, 400, "cannot be edited"},
		{"PATCH " + b.path(""), `{"egress":["a.test"]}`, 400, "/egress"},
		{"GET /v1/devices", "", 501, "does not support"},
	} {
		what := fmt.Sprintf("%s %.60s", c.route, c.body)
		method, path, _ := strings.Cut(c.route, " ")
		got := send(t, srv, method, path, c.body)
		equal(t, what, got.status, c.status)
		equal(t, what, got.header.Get("Content-Type"), "application/json")
		equal(t, what+": has a request id", got.header.Get("X-Request-Id") != "", true)
		failure := decode[api.ErrorEnvelope](t, got.body)
		equal(t, what, failure.Status, map[bool]string{true: "fail", false: "error"}[c.status < 500])
		contains(t, what, failure.Message, strings.Split(c.says, "|")...)
	}

	form := send(t, srv, "POST", "/v1/sandboxes", `{}`, "Content-Type", "application/x-www-form-urlencoded")
	equal(t, "a form", form.status, http.StatusUnsupportedMediaType)
	contains(t, "a form", form.body, "Content-Type: application/json")
	contains(t, "CreateOS's form of a bad shape", send(t, srv, "POST", "/v1/sandboxes", `{"shape":"x"}`).body, `"data":{"choices":["s-1vcpu-256mb"`, `"shape":"unknown"`)
	after, err := srv.Client.Whoami(t.Context())
	check(t, err)
	equal(t, "sandboxes", after, before)
}

func TestLifecycleOnTheWire(t *testing.T) {
	created := send(t, srv, "POST", "/v1/sandboxes",
		`{"shape":"s-1vcpu-1gb","envs":{"B":"1","A":"2"},"egress":null,"labels":null,"ingress_enabled":false,"networks":[],"region":"eu","novel":1}`)
	equal(t, "status", created.status, http.StatusOK)
	sb := decode[api.Envelope[api.Sandbox]](t, created.body).Data
	for _, pattern := range []string{
		`"id":"sb-[0-9a-z]{26}"`, `"status":"running"`, `"name":"[a-z]+-[a-z]+"`, `"rootfs":"base"`, `"region":"eu"`, `"envs":\["A","B"\]`,
		`"vcpu":1,"mem_mib":1024,"disk_mib":10240`, `"created_at":"[-0-9]{10}T[:0-9]{8}\.\d{3}Z"`, `"spawn_ms":\d`,
	} {
		if !regexp.MustCompile(pattern).MatchString(created.body) {
			t.Errorf("%s does not match %s", created.body, pattern)
		}
	}
	path := "/v1/sandboxes/" + sb.ID
	meter := regexp.MustCompile(`"running_seconds":\d+`)
	equal(t, "get", meter.ReplaceAllString(send(t, srv, "GET", path, "").body, ""), meter.ReplaceAllString(created.body, ""))

	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			destroyed, err := srv.Client.Destroy(t.Context(), sb.ID)
			equal(t, "error", err, nil)
			equal(t, "status", destroyed.Status, api.StatusDestroyed)
		})
	}
	all.Wait()
	contains(t, "it stays readable", send(t, srv, "GET", path, "").body, `"status":"destroyed"`, `"destroyed_at"`)
	equal(t, "exec", send(t, srv, "POST", path+"/exec", `{"cmd":"true"}`).status, http.StatusConflict)
	equal(t, "files", send(t, srv, "GET", path+"/files?path=/etc/passwd", "").status, http.StatusConflict)
	equal(t, "its name is free", createOn(t, srv, api.CreateRequest{Name: sb.Name}).Name, sb.Name)
	equal(t, "its history", history(t, srv, sb.ID), "creating,running,destroying,destroyed")
}

// history lists every status that a sandbox has had.
func history(t *testing.T, s *testbed.Server, id string) string {
	t.Helper()
	return query(t, s, `SELECT string_agg(status, ',' ORDER BY id) FROM sandbox_events WHERE sandbox_id = $1 AND kind = 'status'`, id)
}

func query(t *testing.T, s *testbed.Server, statement string, args ...any) (value string) {
	t.Helper()
	db, err := sql.Open(s.Database())
	check(t, err)
	defer db.Close()
	check(t, db.QueryRow(statement, args...).Scan(&value))
	return value
}

func TestListing(t *testing.T) {
	const key, value = `a."b'$[0]`, `x' OR 1=1 --`
	var ids []string
	for i := range 3 {
		ids = append(ids, createOn(t, srv, api.CreateRequest{Labels: map[string]string{key: value, "n": fmt.Sprint(i)}}).ID)
	}
	_, err := srv.Client.Destroy(t.Context(), ids[1])
	check(t, err)
	list := func(options client.ListOptions) (found string) {
		if options.Labels == nil {
			options.Labels = map[string]string{}
		}
		options.Labels[key] = value
		sandboxes, err := srv.Client.List(t.Context(), options)
		check(t, err)
		for _, sb := range sandboxes {
			found += sb.Labels["n"]
		}
		return found
	}
	equal(t, "newest first", list(client.ListOptions{}), "210")
	equal(t, "by status", list(client.ListOptions{Statuses: []api.Status{api.StatusRunning}}), "20")
	equal(t, "by two labels", list(client.ListOptions{Labels: map[string]string{"n": "1"}}), "1")
	equal(t, "a page", list(client.ListOptions{Offset: 1, Limit: 1}), "1")
	contains(t, "an empty page", send(t, srv, "GET", "/v1/sandboxes?offset=100000&limit=9999", "").body, `"data":[]`, `"limit":500`, `"count":0`)
}
