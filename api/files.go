package api

// FileModeHeader carries a downloaded file's permission bits, in octal.
const FileModeHeader = "X-File-Mode"

// Types of file.
const (
	TypeFile    = "file"
	TypeDir     = "dir"
	TypeSymlink = "symlink"
	TypeOther   = "other"
)

// FileInfo describes a file in a sandbox.
type FileInfo struct {
	Name       string `json:"name"`
	Type       string `json:"type" enum:"file,dir,symlink,other"`
	Size       int64  `json:"size"`
	Mode       string `json:"mode" doc:"Permission bits in octal"`
	UID        uint32 `json:"uid"`
	GID        uint32 `json:"gid"`
	ModifiedAt Time   `json:"modified_at" format:"date-time"`
	LinkTarget string `json:"link_target,omitempty"`
}

// Upload is the answer to an upload.
type Upload struct {
	Bytes int64  `json:"bytes"`
	Path  string `json:"path"`
}
