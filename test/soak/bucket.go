//go:build linux

package main

import (
	"io"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/services"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	bucketHost = "203.0.113.90"
	bucketName = "soak"
	bucketStep = "bucket mount"
)

func (s *soak) startBucket(internet *testbed.Internet) {
	s3, err := services.StartS3("127.0.0.1")
	if services.CanSkipS3(err) {
		s.costlySteps = slices.DeleteFunc(slices.Clone(s.costlySteps), func(s step) bool { return s.name == bucketStep })
		s.tally.excuse(bucketStep, "create-disk", "get-disk", "edit-disk", "delete-disk", "attach-disk", "list-attached-disks", "detach-disk")
		return
	}
	s.bucket = must(s3, err)
	check(s3.MakeBucket(bucketName))
	internet.Handle(bucketHost, s3.Faults())
}

func (u *user) mountBucket() {
	s3, name, content := u.soak.bucket, u.fresh(), u.content()
	credentials := api.DiskCredentials{AccessKey: s3.AccessKey, SecretKey: s3.SecretKey}
	config := api.DiskConfig{Bucket: bucketName, Endpoint: "http://" + bucketHost, UsePathStyle: true}
	u.owned.set(disks+name, yes, func() {
		must(u.c.CreateDisk(u.ctx, api.DiskRequest{Name: name, Config: config, Credentials: credentials}))
	})
	equal("a disk's bucket", must(u.c.Disk(u.ctx, name)).Config.Bucket, bucketName)
	must(u.c.RotateDisk(u.ctx, name, credentials))

	b := u.create(api.CreateRequest{Egress: []string{bucketHost}}, newGuest())
	b.doomed = true
	if mount := must(u.c.AttachDisk(u.ctx, b.id, api.DiskMount{DiskID: name, MountPath: "/mnt/bucket"})); mount.MountStatus != api.MountMounted {
		check(api.Errorf("", "a mount is %s: %s", mount.MountStatus, mount.MountError))
	}
	equal("the mounts", len(must(u.c.AttachedDisks(u.ctx, b.id))), 1)
	must(u.c.Upload(u.ctx, b.id, "/mnt/bucket/"+name, strings.NewReader(content), client.CreateOptions{}))
	check(u.c.DetachDisk(u.ctx, b.id, name, ""))
	object := must(s3.Client().GetObject(u.ctx, bucketName, name, minio.GetObjectOptions{}))
	defer object.Close()
	equal("what reached the bucket", digest(string(must(io.ReadAll(object)))), digest(content))
	u.destroy(b)
	u.owned.set(disks+name, "", func() { check(u.c.DeleteDisk(u.ctx, name)) })
}
