package api

// DiskMount asks for a disk at a path.
type DiskMount struct {
	DiskID    string `json:"disk_id" doc:"The disk's id or name"`
	MountPath string `json:"mount_path"`
	SubPath   string `json:"sub_path,omitempty" doc:"A prefix in the bucket, to mount in place of all of it"`
}
