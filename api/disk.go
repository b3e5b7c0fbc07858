package api

import "strings"

// DiskKindS3 is the one kind of disk.
const DiskKindS3 = "s3"

// Disk is a bucket that sandboxes can mount. Its credentials are never returned.
type Disk struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Kind      string     `json:"kind" enum:"s3"`
	Config    DiskConfig `json:"config"`
	CreatedAt Time       `json:"created_at"`
}

// DiskConfig says where a bucket is.
type DiskConfig struct {
	Bucket       string `json:"bucket"`
	Endpoint     string `json:"endpoint" doc:"Such as https://s3.eu-west-1.amazonaws.com"`
	Region       string `json:"region,omitempty" doc:"By default us-east-1"`
	UsePathStyle bool   `json:"use_path_style,omitempty" doc:"Put the bucket in the path, and not in the host's name"`
}

// DiskCredentials open a bucket.
type DiskCredentials struct {
	AccessKey string `json:"access_key"`
	SecretKey string `json:"secret_key"`
}

// Mask hides them in a message. One of under MinMaskedBytes is left, since ordinary words would have it.
func (c DiskCredentials) Mask(text string) string {
	for _, key := range []string{c.SecretKey, c.AccessKey} {
		if len(key) >= MinMaskedBytes {
			text = strings.ReplaceAll(text, key, "***")
		}
	}
	return text
}

// DiskRequest registers a bucket that exists.
type DiskRequest struct {
	Name        string          `json:"name"`
	Kind        string          `json:"kind,omitempty" enum:"s3"`
	Config      DiskConfig      `json:"config"`
	Credentials DiskCredentials `json:"credentials"`
}

// DiskEdit replaces a disk's credentials.
type DiskEdit struct {
	Credentials DiskCredentials `json:"credentials"`
}

// DiskMount asks for a disk at a path.
type DiskMount struct {
	DiskID    string `json:"disk_id" doc:"The disk's id or name"`
	MountPath string `json:"mount_path"`
	SubPath   string `json:"sub_path,omitempty" doc:"A prefix in the bucket, to mount in place of all of it"`
}

// MountStatus says whether an attached disk can be used.
type MountStatus string

// A mount is pending while its sandbox is not running, or the server is building the FUSE client.
const (
	MountPending MountStatus = "pending"
	MountMounted MountStatus = "mounted"
	MountError   MountStatus = "error"
)

// AttachedDisk is a disk at a path in a sandbox.
type AttachedDisk struct {
	DiskID      string      `json:"disk_id"`
	Name        string      `json:"name"`
	Kind        string      `json:"kind" enum:"s3"`
	Config      DiskConfig  `json:"config"`
	MountPath   string      `json:"mount_path"`
	SubPath     string      `json:"sub_path,omitempty"`
	MountStatus MountStatus `json:"mount_status" enum:"pending,mounted,error"`
	MountError  string      `json:"mount_error,omitempty"`
}

// DiskAttached answers an attach. CreateOS's clients differ on which of its first two fields they expect.
type DiskAttached struct {
	ID          string      `json:"id" doc:"The sandbox's"`
	OK          bool        `json:"ok"`
	MountStatus MountStatus `json:"mount_status" enum:"pending,mounted,error"`
	MountError  string      `json:"mount_error,omitempty"`
}

// DiskDetached answers a detach.
type DiskDetached struct {
	Detached bool `json:"detached"`
}

// DiskDeleted answers a delete.
type DiskDeleted struct {
	Deleted bool `json:"deleted"`
}
