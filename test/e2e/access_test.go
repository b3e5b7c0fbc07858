//go:build linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/console"
	"github.com/mayfly-vm/mayfly/internal/eqvps"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// Who may call what is written here again, apart from the server's own table.
var (
	openRoutes     = strings.Fields("health ready list-shapes list-rootfs")
	operatorRoutes = strings.Fields(`scrape disk-usage verify list-accounts create-account get-any-account edit-account top-up
		list-all-audit get-settings edit-settings drain-host undrain-host remove-host`)
	tokenRoutes = strings.Fields(`get-sandbox destroy-sandbox pause-sandbox resume-sandbox get-bandwidth sandbox-metrics sandbox-timeseries
		exec exec-signal exec-stdin run-code reset-code interrupt-code shell shell-ws ssh tunnel sync
		upload download remove upload-archive download-archive list-files mkdir stat
		list-processes start-process stop-process get-process follow-process process-input resize-process signal-process close-process-stdin wait-for-process`)
)

// validBodies get a request past validation, so that what refuses it is whose it is.
var validBodies = map[string]string{
	"edit-sandbox": `{"ingress_enabled":true}`, "recharge-bandwidth": `{"add_bytes":1}`, "run-code": `{"code":"1"}`, "set-egress": `{"egress":["a.test"]}`,
	"exec": `{"cmd":"true"}`, "exec-signal": `{"signal":"SIGKILL"}`, "attach-network": `{"id":"{network}"}`, "start-process": `{"cmd":"true"}`,
	"process-input": `{"data_base64":"eA=="}`, "resize-process": `{"rows":9,"cols":9}`, "signal-process": `{"signal":"SIGKILL"}`,
	"resize-sandbox": `{"disk_mib":20480}`, "rollback-sandbox": `{"snapshot_id":"{snapshot}"}`, "make-url": `{"port":80}`,
	"attach-disk": `{"disk_id":"{disk}","mount_path":"/mnt"}`, "edit-disk": `{"credentials":{"access_key":"a","secret_key":"s"}}`,
	"add-ssh-keys":                   `{"keys":["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"]}`,
	"POST /eqvps/sandboxes/{id}/run": `{"code":"1"}`, "POST /eqvps/sandboxes/{id}/exec": `{"command":"true"}`, "PUT /eqvps/sandboxes/{id}/files": `{"path":"/a","content":"a"}`,
}

type route struct{ id, method, path string }

func (r route) String() string { return r.method + " " + r.path }

// routeTable is the API's own account of itself, and then the EQVPS translation's.
func routeTable(t *testing.T) (all []route) {
	spec := decode[struct {
		Paths map[string]map[string]struct{ OperationID string }
	}](t, send(t, srv, "GET", "/openapi.json", "", api.KeyHeader, "").body)
	for _, path := range slices.Sorted(maps.Keys(spec.Paths)) {
		for method, op := range spec.Paths[path] {
			all = append(all, route{op.OperationID, strings.ToUpper(method), path})
		}
	}
	for _, id := range slices.Concat(openRoutes, operatorRoutes, tokenRoutes) {
		equal(t, "there is an operation "+id, slices.ContainsFunc(all, func(r route) bool { return r.id == id }), true)
	}
	for _, r := range eqvps.Routes() {
		if !r.Public {
			all = append(all, route{r.Method + " " + r.Pattern, r.Method, r.Pattern})
		}
	}
	return all
}

func (r route) translated() bool { return strings.HasPrefix(r.path, "/eqvps/") }

// ask calls a route with a key, about the things that names has.
func (r route) ask(t *testing.T, key string, names *strings.Replacer, headers ...string) answer {
	t.Helper()
	headers = append(headers, api.KeyHeader, key)
	if r.translated() {
		headers = append(headers, "Authorization", "Bearer "+key)
	} else if r.id == "shell-ws" {
		headers = append(headers, "Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==")
	} else if r.id == "shell" || r.id == "ssh" || r.id == "tunnel" {
		headers = append(headers, "Connection", "Upgrade", "Upgrade", "tcp-tunnel")
	}
	query := ""
	if strings.Contains(r.path, "/files") || r.id == "sync" {
		query = "?path=/root/kept&tree=0123456789abcdef"
	}
	return send(t, srv, r.method, names.Replace(r.path)+query, names.Replace(validBodies[r.id]), headers...)
}

// newAccount returns a server as a new account reaches it.
func newAccount(t *testing.T, s *testbed.Server, request api.AccountRequest) (string, *testbed.Server) {
	t.Helper()
	if s == srv {
		request.ID += "-" + strings.ToLower(rand.Text()[:6])
		t.Cleanup(func() { check(t, srv.Empty(request.ID)) })
	}
	made, err := s.Client.CreateAccount(t.Context(), request)
	check(t, err)
	return made.ID, s.WithKey(made.Key.Secret)
}

// estate is one of everything that an account can own.
type estate struct {
	box
	account, token string
	// byID and byName say what each parameter of a path stands for.
	byID, byName map[string]string
}

func replacer(names map[string]string) *strings.Replacer {
	pairs := []string{"{port}", "7000", "{$}", "", "{verb}", "destroy"}
	for parameter, name := range names {
		pairs = append(pairs, "{"+parameter+"}", name)
	}
	return strings.NewReplacer(pairs...)
}

func newEstate(t *testing.T) estate {
	ctx, mark := t.Context(), "anns-"+strings.ToLower(rand.Text()[:8])
	account, s := newAccount(t, srv, api.AccountRequest{ID: "ann"})
	network := must(s.Client.CreateNetwork(ctx, mark+"-net"))(t)
	disk := must(s.Client.CreateDisk(ctx, emptyDisk(mark+"-disk", "secret")))(t)
	b := createOn(t, s, api.CreateRequest{Name: mark, Labels: map[string]string{"of": mark}, Networks: []api.NetworkRef{{ID: network.ID}}, IdempotencyKey: "ann's"})
	b.sh("echo whole >/root/kept")
	process, snap := b.background("sleep 999"), b.snapshot(api.SnapshotRequest{Name: mark + "-snap"})
	template, _ := build(t, s, api.TemplateRequest{Name: mark + "-image", Base: "a.test/none:1"}) // which fails, and so needs no builder
	e := estate{box: b, account: account, token: must(s.Client.CreateToken(ctx, b.ID))(t).Token, byID: map[string]string{
		"id": b.ID, "sandbox": b.ID, "ip": b.IP, "process_id": process.id, "task": process.id, "exec_id": process.id, "snapshot": snap.ID, "network": network.ID,
		"template": template.ID, "key": must(s.Client.CreateKey(ctx, mark+"-key"))(t).ID, "account": account,
		"upload": upload(t, s, testbed.Tar()), "disk": disk.ID,
	}}
	e.byName = maps.Clone(e.byID)
	maps.Copy(e.byName, map[string]string{"id": b.Name, "sandbox": b.Name, "snapshot": snap.Name, "network": network.Name, "template": template.Name, "disk": disk.Name})
	return e
}

// state is all of it that another could have changed.
func (e estate) state() string {
	t, ctx, c, sb := e.t, e.t.Context(), e.server.Client, e.refresh()
	sb.RunningSeconds = 0
	keys := must(c.Keys(ctx))(t)
	for i := range keys {
		keys[i].LastUsedAt = nil
	}
	return durability.ReplaceAllString(encode([]any{
		sb, must(c.Snapshots(ctx, ""))(t), must(c.Networks(ctx))(t), must(c.Disks(ctx))(t), must(c.Templates(ctx))(t), keys, must(c.Token(ctx, e.ID))(t),
		must(c.Processes(ctx, e.ID))(t), must(c.Whoami(ctx))(t), must(c.Account(ctx))(t), must(c.Stat(ctx, e.ID, "/root/kept"))(t),
	}), "")
}

// durability changes by itself, where there is a bucket.
var durability = regexp.MustCompile(`,"durable(_at)?":[^,}]+`)

// hides fails if an answer names any of it.
func (e estate) hides(t *testing.T, what string, got answer) {
	t.Helper()
	for _, names := range []map[string]string{e.byID, e.byName} {
		for _, name := range names {
			if strings.Contains(got.body, name) {
				t.Errorf("%s has %s: %.300s", what, name, got.body)
			}
		}
	}
}

func TestEveryRouteKeepsAccountsApart(t *testing.T) {
	t.Parallel()
	routes, ann := routeTable(t), newEstate(t)
	_, bob := newAccount(t, srv, api.AccountRequest{ID: "bob"})
	bobs := createOn(t, bob, api.CreateRequest{IdempotencyKey: "ann's"})
	sibling := ann.fork(api.ForkRequest{StartPaused: true})[0]
	siblingToken, bobsToken := must(ann.server.Client.CreateToken(t.Context(), sibling.ID))(t).Token, must(bob.Client.CreateToken(t.Context(), bobs.ID))(t).Token
	revoked := must(bob.Client.CreateKey(t.Context(), "old"))(t)
	must(bob.Client.RevokeKey(t.Context(), revoked.ID))(t)
	before, anns := ann.state(), replacer(ann.byID)
	closed := slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return slices.Contains(openRoutes, r.id) })
	t.Logf("%d routes need a key, and %d of the console's a session", len(closed), len(console.Routes()))

	t.Run("no key", func(t *testing.T) {
		for _, r := range routes {
			for _, key := range []string{"", "mf_wrong", revoked.Secret} {
				got := r.ask(t, key, anns)
				if ann.hides(t, r.String(), got); slices.Contains(openRoutes, r.id) {
					equal(t, r.String(), got.status, http.StatusOK)
				} else if equal(t, r.String(), got.status, http.StatusUnauthorized); !r.translated() {
					contains(t, r.String(), got.body, `"data":{"auth":"invalid api key"}`, "admin.key")
				}
			}
		}
		equal(t, "another header", send(t, srv, "GET", "/v1/whoami", "", api.KeyHeader, "", "X-Access-Token", srv.Key).status, http.StatusOK)
	})

	t.Run("another account", func(t *testing.T) {
		for _, r := range closed {
			if !r.translated() {
				equal(t, r.String()+" for ann", r.ask(t, bob.Key, anns, api.ActAsHeader, ann.account).status, http.StatusForbidden)
			}
			switch {
			case slices.Contains(operatorRoutes, r.id):
				equal(t, r.String(), r.ask(t, bob.Key, anns).status, http.StatusForbidden)
			case strings.Contains(r.path, "{"):
				for _, names := range []map[string]string{ann.byID, ann.byName} {
					got := r.ask(t, bob.Key, replacer(names))
					equal(t, r.String()+": "+got.body, got.status, http.StatusNotFound)
				}
			}
		}
	})

	t.Run("lists", func(t *testing.T) {
		_, cat := newAccount(t, srv, api.AccountRequest{ID: "cat"}) // bob's audit log has the ids that he tried
		for _, r := range closed {
			if r.method != "GET" || strings.Contains(r.path, "{") || slices.Contains(operatorRoutes, r.id) {
				continue
			}
			got := r.ask(t, cat.Key, anns)
			equal(t, r.String(), got.status, http.StatusOK)
			ann.hides(t, r.String(), got)
		}
		for _, path := range []string{"/v1/sandboxes?label=of=" + ann.Name, "/v1/sandboxes?name=" + ann.Name, "/v1/usage/ledger?sandbox_id=" + ann.ID} {
			got := send(t, cat, "GET", path, "")
			equal(t, path, got.status, http.StatusOK)
			ann.hides(t, path, got)
		}
		equal(t, "cat's usage", must(cat.Client.Usage(t.Context(), api.Period{}))(t).Total, api.Consumed{})
	})

	t.Run("named in a body", func(t *testing.T) {
		for _, c := range []struct{ method, path, body string }{
			{"POST", "/v1/sandboxes", `{"snapshot_id":"{snapshot}"}`},
			{"POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb","rootfs":"{template}"}`},
			{"POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb","networks":[{"id":"{network}"}]}`},
			{"POST", bobs.path("/rollback"), validBodies["rollback-sandbox"]},
			{"POST", bobs.path("/networks"), validBodies["attach-network"]},
			{"DELETE", bobs.path("/networks/{network}"), ""},
			{"POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb","disks":[` + validBodies["attach-disk"] + `]}`},
			{"POST", bobs.path("/disks"), validBodies["attach-disk"]},
			{"DELETE", bobs.path("/disks/{disk}"), ""},
			{"DELETE", bobs.path("/processes/{process_id}"), ""},
			{"POST", "/v1/templates", `{"name":"a","dockerfile":"FROM base","context":"{upload}"}`},
			{"POST", "/v1/templates", `{"name":"a","base":"{template}"}`},
			{"POST", "/v1/images", `{"archive":"{upload}"}`},
			{"POST", "/v1/judge/prepare", `{"rootfs":"{template}"}`},
		} {
			// It is refused just as one that does not exist is.
			names, unreal := replacer(ann.byID), maps.Clone(ann.byID)
			var back []string
			for parameter, id := range unreal {
				unreal[parameter] = id[:len(id)-4] + "2222"
				back = append(back, unreal[parameter], id)
			}
			got, want := send(t, bob, c.method, names.Replace(c.path), names.Replace(c.body)), send(t, bob, c.method, replacer(unreal).Replace(c.path), replacer(unreal).Replace(c.body))
			equal(t, c.path+" "+c.body+" is refused: "+got.body, got.status/100, 4)
			equal(t, c.path+" "+c.body, got.body, strings.NewReplacer(back...).Replace(want.body))
		}
	})

	t.Run("tokens", func(t *testing.T) {
		for _, r := range closed {
			want := http.StatusForbidden
			if slices.Contains(tokenRoutes, r.id) {
				want = http.StatusNotFound
			} else if !r.translated() {
				equal(t, r.String()+" with its own token", r.ask(t, ann.token, anns).status, want)
			}
			for _, token := range []string{siblingToken, bobsToken} {
				got := r.ask(t, token, anns)
				if r.translated() && strings.Contains(r.path, "{") {
					want = http.StatusNotFound
				}
				equal(t, r.String()+" with another's token: "+got.body, got.status, want)
			}
		}
	})

	t.Run("the console", func(t *testing.T) {
		_, dan := newAccount(t, srv, api.AccountRequest{ID: "dan"})
		session := signIn(t, dan)
		for _, pattern := range console.Routes() {
			method, path, _ := strings.Cut(anns.Replace(pattern), " ")
			for _, cookie := range []string{"", "mfs_wrong"} {
				got := browse(t, srv, cookie, method, path, "")
				contains(t, pattern, fmt.Sprint(got.status, " ", got.header.Get("Location")), "303 /console/sign-in")
			}
			equal(t, pattern+" with a sandbox's token", browse(t, srv, ann.token, method, path, "").status, http.StatusForbidden)
			if method == "GET" && !strings.Contains(pattern, "/{") && path != "audit" {
				ann.hides(t, pattern, browse(t, srv, session+"; mayfly_view="+ann.account, method, path, ""))
			} else if got := browse(t, srv, session, method, path, "account="+ann.account); method == "GET" && path != "audit" {
				equal(t, pattern, got.status, http.StatusNotFound)
			}
		}
	})

	equal(t, "what ann has", ann.state(), before)
	// An upload shows only by being used: were it gone, this request would be refused.
	last, _ := build(t, ann.server, api.TemplateRequest{Name: "last", Dockerfile: "FROM a.test/none:1", Context: ann.byID["upload"]})
	equal(t, "a build from ann's upload", last.Status.Ended(), true)
}

func TestATokenWorksUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	account, ann := newAccount(t, srv, api.AccountRequest{ID: "ann"})
	b := createOn(t, ann, api.CreateRequest{})
	holder := func(key string) box { return box{b.Sandbox, t, srv.WithKey(key)} }
	// endsWith holds a command open with a key, and checks that revoke ends both.
	endsWith := func(key string, reason api.Reason, revoke func()) {
		t.Helper()
		command := holder(key).start(script("echo up; exec sleep 777"))
		command.out.await(t, "up")
		revoke()
		<-command.done
		refused(t, command.err, reason)
		_, err := holder(key).server.Client.Get(ctx, b.ID)
		refused(t, err, reason)
	}
	as := func(key string, args ...string) outcome { return newCLI(t, args...).env("MAYFLY_API_KEY=" + key).run() }

	token := as(ann.Key, "sandbox", "token", "create", b.Name).ok(t)
	equal(t, "the CLI with a token", as(token, "sandbox", "exec", b.ID, "--", "hostname").ok(t), b.Name)
	as(token, "sandbox", "list").failed(t, 1, "token does not cover")
	as(token, "sandbox", "get", b.Name).failed(t, 1, "give the sandbox's id")
	as(ann.Key, "sandbox", "token", "create", b.Name).failed(t, 1, "rotate it")
	must(holder(token).server.Client.Pause(ctx, b.ID))(t)
	holder(token).resume()
	endsWith(token, api.ReasonUnauthorized, func() { token = must(ann.Client.RotateToken(ctx, b.ID))(t).Token })
	endsWith(token, api.ReasonUnauthorized, func() { must(ann.Client.RevokeToken(ctx, b.ID))(t) })
	key := decode[api.NewKey](t, as(srv.Key, "admin", "key", "create", "ci", "--account", account, "--json").ok(t))
	as(ann.Key, "key", "revoke", key.Secret).failed(t, 1, "has not been revoked")
	endsWith(key.Secret, api.ReasonUnauthorized, func() { as(ann.Key, "key", "revoke", key.ID).ok(t) })
	eventually(t, "those commands to be killed", func() bool { return b.exec(script("pgrep -x sleep")).ExitCode == 1 })

	endsWith(ann.Key, api.ReasonForbidden, func() { as(srv.Key, "admin", "account", "edit", account, "--suspend").ok(t) })
	seen := box{b.Sandbox, t, &testbed.Server{Client: srv.Client.As(account)}}
	equal(t, "why", seen.await(api.StatusPaused).StatusReason, "its account was suspended")
	as(srv.Key, "admin", "account", "edit", account, "--unsuspend").ok(t)
	b.resume()
	as(srv.Key, "admin", "account", "edit", api.AdminAccount, "--suspend").failed(t, 1, "the way back in")

	must(srv.Client.As(account).GetAccount(ctx, api.AdminAccount))(t) // which is none of ann's business
	var log []string
	for _, e := range slices.Backward(must(ann.Client.Audit(ctx, client.Part{Limit: 500}))(t).Data) {
		if line := fmt.Sprint(strings.TrimSuffix(e.Actor, account[3:]), " ", e.Action, " ", e.Status); e.Action != "get-sandbox" {
			log = append(log, line)
		}
	}
	equal(t, "the audit log", strings.Join(log, "\n"), `admin create-account 200
ann create-sandbox 200
ann create-token 200
ann list-sandboxes 403
ann list-sandboxes 403
ann create-token 409
ann pause-sandbox 202
ann resume-sandbox 202
ann rotate-token 200
ann revoke-token 200
admin create-key 200
ann revoke-key 400
ann revoke-key 200
admin edit-account 200
admin edit-account 200
ann resume-sandbox 202`)
	contains(t, "everybody's", as(srv.Key, "admin", "audit", "-n", "0").ok(t), key.ID, `{"suspended":true}`, "mf_***")
}
