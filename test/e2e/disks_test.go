//go:build linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/signer"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/test/services"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const bucketName = "artifacts"

var secondKeys = api.DiskCredentials{AccessKey: "SECOND-ACCESS-KEY", SecretKey: `second/$(key)\'+=`}

// s3Site is a real S3 server at one of the test hosts. That has one pair of keys, so
// requests with the second pair are signed again on their way.
type s3Site struct {
	*services.S3
	t            *testing.T
	faults       *services.Faults
	config       api.DiskConfig
	firstRevoked atomic.Bool
}

func newS3Site(t *testing.T, endpoint string) *s3Site {
	s3, err := services.StartS3("127.0.0.1")
	if services.CanSkipS3(err) {
		skip(t, err)
	}
	check(t, err)
	site := &s3Site{S3: s3, t: t, faults: s3.Faults(), config: api.DiskConfig{Bucket: bucketName, Endpoint: endpoint, UsePathStyle: true}}
	_, host, _ := strings.Cut(endpoint, "://")
	internet.Handle(host, site)
	t.Cleanup(func() { internet.Unhandle(host); check(t, s3.Close()) })
	check(t, s3.MakeBucket(bucketName))
	return site
}

func (s *s3Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.Contains(r.Header.Get("Authorization"), secondKeys.AccessKey) {
		r.Header.Del("Expect") // these two do not pass a proxy
		r.Header.Del("Connection")
		r = signer.SignV4(*r, s.AccessKey, s.SecretKey, "", "us-east-1")
	} else if s.firstRevoked.Load() {
		http.Error(w, "<Error><Code>InvalidAccessKeyId</Code><Message>"+s.AccessKey+" is revoked</Message></Error>", http.StatusForbidden)
		return
	}
	s.faults.ServeHTTP(w, r)
}

func (s *s3Site) request(name string) api.DiskRequest {
	return api.DiskRequest{Name: name, Config: s.config, Credentials: api.DiskCredentials{AccessKey: s.AccessKey, SecretKey: s.SecretKey}}
}

func (s *s3Site) put(name, text string) {
	s.t.Helper()
	must(s.Client().PutObject(s.t.Context(), bucketName, name, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{}))(s.t)
}

func (s *s3Site) object(name string) string {
	s.t.Helper()
	object := must(s.Client().GetObject(s.t.Context(), bucketName, name, minio.GetObjectOptions{}))(s.t)
	defer object.Close()
	return string(bytes.TrimSpace(must(io.ReadAll(object))(s.t)))
}

// emptyDisk is for a test that needs a disk, and not its files.
func emptyDisk(name, secret string) api.DiskRequest {
	return api.DiskRequest{
		Name: name, Config: api.DiskConfig{Bucket: bucketName, Endpoint: "http://" + testbed.EmptyBucketHost},
		Credentials: api.DiskCredentials{AccessKey: "access", SecretKey: secret},
	}
}

// mounts has each one's status, and its error.
func (b box) mounts() string {
	b.t.Helper()
	var all []string
	for _, m := range must(b.server.Client.AttachedDisks(b.t.Context(), b.ID))(b.t) {
		all = append(all, strings.TrimSpace(string(m.MountStatus)+" "+m.MountError))
	}
	return strings.Join(all, ", ")
}

// attach mounts the disk that is named data.
func (b box) attach(path string) api.DiskAttached {
	b.t.Helper()
	return must(b.server.Client.AttachDisk(b.t.Context(), b.ID, api.DiskMount{DiskID: "data", MountPath: path}))(b.t)
}

func TestADiskFollowsItsSandbox(t *testing.T) {
	t.Parallel()
	ctx, site := t.Context(), newS3Site(t, "http://203.0.113.90")
	_, s := newAccount(t, srv, api.AccountRequest{ID: "ann"})
	c := s.Client
	site.put("runs/7/given/input", "from outside")
	disk := must(c.CreateDisk(ctx, site.request("data")))(t)
	const odd = `/mnt/it's, $(a) "b"`
	began := time.Now()
	b := createOn(t, s, api.CreateRequest{Envs: map[string]string{"ODD": odd, "http_proxy": "http://127.0.0.1:1"}, Disks: []api.DiskMount{
		{DiskID: "data", MountPath: "/data/"}, {DiskID: disk.ID, MountPath: odd, SubPath: "/runs/7/"},
	}})
	t.Log("a create with two mounts took", time.Since(began))
	equal(t, "mounts", b.mounts(), "mounted, mounted")
	nobody := script(`cat "$ODD/given/input"; mkdir "$ODD/out"; echo one >"$ODD/out/first"; echo two >>"$ODD/given/input"; ! cat /proc/$(pidof -s s3fs)/environ`)
	nobody.User = "nobody"
	equal(t, "what nobody reads", b.ok(nobody), "from outside")
	equal(t, "closed files", site.object("runs/7/out/first")+" "+site.object("runs/7/given/input"), "one from outsidetwo")
	must(c.Upload(ctx, b.ID, "/data/up/loaded", strings.NewReader("by the API"), client.CreateOptions{}))(t)
	equal(t, "an upload", site.object("up/loaded"), "by the API")
	if seen := b.sh("cat /proc/[0-9]*/cmdline /proc/mounts; env"); strings.Contains(seen, site.SecretKey) || strings.Contains(seen, site.AccessKey) {
		t.Errorf("a key is in %q", seen)
	}

	_, err := c.AttachDisk(ctx, b.ID, api.DiskMount{DiskID: "data", MountPath: "/data"})
	contains(t, "again", refused(t, err, api.ReasonConflict).Message, "already")
	_, err = c.AttachDisk(ctx, b.ID, api.DiskMount{DiskID: "data", MountPath: "/data/inner"})
	contains(t, "inside another", refused(t, err, api.ReasonConflict).Message, "overlaps")
	contains(t, "a snapshot", send(t, s, "POST", b.path("/snapshots"), "{}").body, `"conflict"`, "detach them")
	contains(t, "a delete", refused(t, c.DeleteDisk(ctx, "data"), api.ReasonConflict).Message, b.ID)
	refused(t, c.DetachDisk(ctx, b.ID, "data", ""), api.ReasonInvalid)

	// This file is open across a pause and a rotation, and is written out by the detach.
	b.sh(`(python3 -c 'import time; f = open("/data/held", "w"); f.write("unflushed"); f.flush(); open("/tmp/held", "w"); time.sleep(999)' &) >/dev/null 2>&1
		until [ -e /tmp/held ]; do sleep 0.1; done`)
	must(c.Pause(ctx, b.ID))(t)
	equal(t, "while paused", b.mounts(), "pending, pending")
	child := b.fork(api.ForkRequest{StartPaused: true})[0]
	b.resume()
	b.sh("echo resumed >/data/after")
	equal(t, "after a resume", site.object("after"), "resumed")
	_, err = site.Client().StatObject(ctx, bucketName, "held", minio.StatObjectOptions{})
	equal(t, "a file that is still open", minio.ToErrorResponse(err).Code, "NoSuchKey")

	began = time.Now()
	must(c.RotateDisk(ctx, "data", secondKeys))(t)
	t.Log("a rotation took", time.Since(began))
	check(t, c.DetachDisk(ctx, b.ID, "data", "/data"))
	equal(t, "that file, after a detach", site.object("held"), "unflushed")
	equal(t, "what is left", b.sh("ls -A /data; pidof s3fs | wc -w"), "1")
	site.firstRevoked.Store(true)
	child.resume()
	for name, one := range map[string]box{"running": b, "resumed": child} {
		one.sh(`echo rotated >"$ODD/` + name + `"`)
		equal(t, "from one that was "+name, site.object("runs/7/"+name), "rotated")
	}
	equal(t, "the child's", child.mounts(), "mounted, mounted")
	child.destroy()
	check(t, c.DetachDisk(ctx, b.ID, "data", ""))
	equal(t, "clients", b.sh("pidof s3fs | wc -w"), "0")
	check(t, c.DeleteDisk(ctx, "data"))
}

func TestDisksAreCheckedAndProbed(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	_, s := newAccount(t, srv, api.AccountRequest{ID: "ann"})
	var reached atomic.Int32
	listener := must(net.Listen("tcp4", ":0"))(t)
	own := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) })}
	go func() { _ = own.Serve(listener) }()
	defer own.Close()
	port := fmt.Sprint(":", listener.Addr().(*net.TCPAddr).Port)
	internet.Handle("203.0.113.92", http.RedirectHandler("http://127.0.0.1"+port, http.StatusTemporaryRedirect))
	internet.Handle("203.0.113.93", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>hunter2</Code></Error>", http.StatusForbidden)
	}))
	for endpoint, says := range map[string]string{
		"http://127.0.0.1" + port: "--open-range", "http://" + testbed.HostAddress + port: "--open-range", "http://host.test" + port: "--open-range",
		"http://203.0.113.92": "no redirect", "http://203.0.113.93": `403 "***"`, "http://a.test": "as S3 does", "http://none.test": "no such host",
		"http://ann:hunter2@a.test": "no user", "a.test": "http://", "http://a.test/path": "no path", "http://a.test,iam_role": "endpoint must", "http://a.test:65536": "65535",
	} {
		request := emptyDisk("data", "hunter2")
		request.Config.Endpoint, request.Config.UsePathStyle = endpoint, true
		_, err := s.Client.CreateDisk(ctx, request)
		contains(t, endpoint, refused(t, err, api.ReasonInvalid).Message, says)
		equal(t, endpoint+" has the secret", strings.Contains(err.Error(), "hunter2"), false)
	}
	equal(t, "requests to this machine", reached.Load(), 0)
	for says, spoil := range map[string]func(*api.DiskRequest){
		"name":               func(r *api.DiskRequest) { r.Name = "disk_1" },
		"kind":               func(r *api.DiskRequest) { r.Kind = "nfs" },
		"bucket":             func(r *api.DiskRequest) { r.Config.Bucket = "-oiam_role" },
		"region":             func(r *api.DiskRequest) { r.Config.Region = "a,iam_role" },
		"printable":          func(r *api.DiskRequest) { r.Credentials.SecretKey = "a\nb" },
		"use_path_style":     func(r *api.DiskRequest) { r.Config.Endpoint = "http://a.test" },
		"InvalidAccessKeyId": func(r *api.DiskRequest) { r.Credentials.AccessKey = "wrong" },
	} {
		request := emptyDisk("data", "hunter2")
		spoil(&request)
		_, err := s.Client.CreateDisk(ctx, request)
		contains(t, says, refused(t, err, api.ReasonInvalid).Message, says)
	}
	equal(t, "disks", len(must(s.Client.Disks(ctx))(t)), 0)

	must(s.Client.CreateDisk(ctx, emptyDisk("data", "hunter2")))(t)
	_, err := s.Client.CreateDisk(ctx, emptyDisk("data", "hunter2"))
	refused(t, err, api.ReasonConflict)
	_, err = s.Client.RotateDisk(ctx, "data", api.DiskCredentials{AccessKey: "wrong", SecretKey: "hunter2"})
	refused(t, err, api.ReasonInvalid)
	at := func(paths ...string) (all []api.DiskMount) {
		for _, path := range paths {
			all = append(all, api.DiskMount{DiskID: "data", MountPath: path})
		}
		return all
	}
	for says, cases := range map[string][][]api.DiskMount{
		"not absolute": {at(""), at("mnt")},
		"the system's": {at("/"), at("//etc/"), at("/usr"), at("/proc/1"), at("/.mayfly/run"), at("/var")},
		"not valid":    {at("/mnt/../etc"), at("/a\nb"), at("/" + strings.Repeat("a", api.MaxMountPathBytes)), {{DiskID: "data", MountPath: "/a", SubPath: "../b"}}, {{DiskID: "data", MountPath: "/a", SubPath: "a&b"}}},
		"overlaps":     {at("/a", "/a/"), at("/a/b", "/a")},
		"at most 20":   {at(strings.Fields("/a /b /c /d /e /f /g /h /i /j /k /l /m /n /o /p /q /r /s /t /tu")...)},
	} {
		for _, disks := range cases {
			_, err := s.Client.Create(ctx, api.CreateRequest{Disks: disks})
			contains(t, fmt.Sprint(disks), refused(t, err, api.ReasonInvalid).Message, says)
		}
	}
}

// It borrows a test host's name, so it runs alone.
func TestDisksThroughTrouble(t *testing.T) {
	ctx, site := t.Context(), newS3Site(t, "https://cdn.test")
	s := clientServer(t)
	c := s.Client
	must(c.CreateDisk(ctx, site.request("data")))(t)
	b := createOn(t, s, api.CreateRequest{Egress: []string{"a.test"}})
	before := b.snapshot(api.SnapshotRequest{})
	writes := func(b box, name string) {
		t.Helper()
		b.sh("echo " + name + " >/data/" + name)
		equal(t, "the object", site.object(name), name)
	}
	trust := func() {
		must(c.Upload(ctx, b.ID, "/etc/ssl/certs/ca-certificates.crt", bytes.NewReader(internet.CA), client.CreateOptions{}))(t)
	}

	contains(t, "under its rules", b.attach("/data").MountError, "egress rules deny", "cdn.test:443")
	must(c.SetEgress(ctx, b.ID, []string{"cdn.test:443"}))(t)
	contains(t, "with an unknown authority", b.attach("/data").MountError, "certificate")
	contains(t, "a write while it is not mounted", b.exec(script("echo lost >/data/lost")).Stderr, "Read-only")
	trust()
	equal(t, "once that is mended", b.attach("/data").MountStatus, api.MountMounted)
	sum := b.sh("{ echo -n a; head -c 26M /dev/urandom; echo -n z; } | tee /data/large | sha256sum")
	equal(t, "a file in several parts", fmt.Sprintf("%x  -", sha256.Sum256([]byte(site.object("large")))), sum)

	b.sh("find /etc/apt -type d -empty -delete") // a rename leaves those behind on SeaweedFS 4.09
	b.sh("cp -a /etc/apt /data/apt && mv /data/apt /data/moved && diff -r /etc/apt /data/moved && rm -r /data/moved && [ ! -e /data/moved ]")

	b.sh("ln -s /etc /mnt/link")
	contains(t, "through a link", b.attach("/mnt/link").MountError, "symbolic link")
	check(t, c.DetachDisk(ctx, b.ID, "data", "/mnt/link"))

	check(t, s.Stop())
	check(t, s.Start(testbed.NetworkFlags...))
	c = s.Client
	writes(b, "restarted")
	writes(b.fork(api.ForkRequest{})[0], "forked")
	writes(b, "parent")
	contains(t, "a child with other rules", b.fork(api.ForkRequest{Egress: []string{api.EgressNone}})[0].mounts(), "error", "egress rules deny")
	b.sh("pkill -TERM -x s3fs")
	writes(b, "warned")
	b.sh("pkill -KILL -x s3fs; while pidof s3fs; do sleep 0.1; done")
	equal(t, "after its client was killed", b.mounts(), "mounted")
	writes(b, "mended")
	must(c.Pause(ctx, b.ID))(t)
	must(c.Resume(ctx, b.ID, api.ResumeRequest{ColdBoot: true}))(t)
	writes(b, "booted")

	// A detach that cannot write a file out leaves the disk attached.
	b.sh(`(python3 -c 'import time; f = open("/data/held", "w"); f.write("kept"); f.flush(); open("/tmp/held", "w"); time.sleep(999)' &) >/dev/null 2>&1
		until [ -e /tmp/held ]; do sleep 0.1; done`)
	site.firstRevoked.Store(true)
	contains(t, "a detach", refused(t, c.DetachDisk(ctx, b.ID, "data", ""), api.ReasonConflict).Message, "still attached", "/data/held")
	contains(t, "revoked keys", b.attach("/second").MountError, "Invalid Credentials", "*** is revoked")
	site.firstRevoked.Store(false)
	check(t, c.DetachDisk(ctx, b.ID, "data", "/second"))

	must(c.Rollback(ctx, b.ID, api.RollbackRequest{SnapshotID: before.ID}))(t)
	contains(t, "rolled back to before it knew the authority", b.mounts(), "error", "certificate")
	trust()
	b.attach("/data")
	writes(b, "back")

	said := map[string]string{"the log": s.Log(), "the timeline": send(t, s, "GET", b.path("/timeline"), "").body}
	maps.Copy(said, storedTexts(t, s))
	for where, text := range said {
		if !strings.HasPrefix(where, "/snapshots/") && (strings.Contains(text, site.AccessKey) || strings.Contains(text, site.SecretKey)) {
			t.Errorf("%s has a key", where)
		}
	}
}

func TestAMountOutwaitsTheClientsBuild(t *testing.T) {
	t.Parallel()
	s := clientServer(t)
	must(s.Client.CreateDisk(t.Context(), emptyDisk("data", "secret")))(t)
	b, assets := createOn(t, s, api.CreateRequest{}), filepath.Join(s.DataDir(), "assets")
	check(t, os.RemoveAll(filepath.Join(assets, image.MounterName())))
	building := must(os.Create(filepath.Join(assets, "."+image.MounterName()+".lock")))(t)
	check(t, unix.Flock(int(building.Fd()), unix.LOCK_EX))
	equal(t, "during the build", b.attach("/data").MountStatus, api.MountPending)
	check(t, building.Close())
	eventually(t, "the mount", func() bool { return strings.Contains(b.sh("cat /proc/mounts"), " /data fuse") })
}

func TestADiskInABareImage(t *testing.T) {
	t.Parallel()
	site, name := newS3Site(t, "http://packages.test:8080"), testbed.Registry+"/bare:"+strings.ToLower(rand.Text())
	check(t, internet.Push(name, onBusybox(t, v1.Config{User: "1234", Env: []string{"LD_PRELOAD=/none.so"}})))
	s := clientServer(t, "--build-shape", "s-1vcpu-1gb")
	cli := func(args ...string) outcome {
		return newCLI(t, args...).env("MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+s.Key, "AWS_ACCESS_KEY_ID="+site.AccessKey, "AWS_SECRET_ACCESS_KEY="+site.SecretKey).run()
	}
	disk := func(args ...string) outcome { return cli(append([]string{"sandbox", "disk"}, args...)...) }
	id := disk("create", "data", "--bucket", bucketName, "--endpoint", site.config.Endpoint, "--path-style").ok(t)
	contains(t, "ls", disk("ls").ok(t), id, bucketName)
	equal(t, "show", decode[api.Disk](t, disk("show", "data", "--json").ok(t)).Config, site.config)
	cli("run", "--rootfs", name, "--disk", "data/new/prefix:/out", "--", "sh", "-c", "id -u >/out/user").ok(t)
	equal(t, "what its user wrote", site.object("new/prefix/user"), "1234")
	cli("run", "--egress", "@none", "--disk", "data:/out", "--", "true").failed(t, 125, "egress rules deny")

	cli("sandbox", "create", "--name", "work", "--rootfs", name).ok(t)
	disk("attach", "work", "data", "/in", "--sub-path", "new").ok(t)
	equal(t, "rotate", disk("rotate", "data").ok(t), id)
	equal(t, "what it reads", cli("sandbox", "exec", "work", "--", "cat", "/in/prefix/user").ok(t), "1234")
	contains(t, "ls SANDBOX", disk("ls", "work").ok(t), "/in", "mounted")
	disk("rm", "data").failed(t, 1, "is attached")
	disk("detach", "work", "data").ok(t)
	equal(t, "rm", disk("rm", "data").ok(t), id)
	cli("sandbox", "rm", "work").ok(t)
	leftNothing(t, s)
}
