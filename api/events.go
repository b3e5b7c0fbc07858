package api

import (
	"cmp"
	"fmt"
	"time"
)

// EventKind says what happened in a sandbox.
type EventKind string

// The kinds of event.
const (
	EventStatus   EventKind = "status"
	EventCommand  EventKind = "command"
	EventProcess  EventKind = "process"
	EventShell    EventKind = "shell"
	EventCode     EventKind = "code"
	EventSSH      EventKind = "ssh"
	EventUpload   EventKind = "upload"
	EventDownload EventKind = "download"
	EventSync     EventKind = "sync"
	EventDenied   EventKind = "denied"
)

// Event is a line of a sandbox's timeline.
type Event struct {
	At      Time      `json:"at" format:"date-time" doc:"When it began"`
	Kind    EventKind `json:"kind" enum:"status,command,process,shell,code,ssh,upload,download,sync,denied"`
	Status  Status    `json:"status,omitempty" doc:"The one that the sandbox took"`
	Reason  string    `json:"reason,omitempty" doc:"For that status, or for denying a connection"`
	Subject string    `json:"subject,omitempty" doc:"The command, code, path or destination: its first 1 KiB, with env values masked"`
	EventEnd
}

// EventEnd says how something went. It is empty while that goes on.
type EventEnd struct {
	DurationMS *float64 `json:"duration_ms,omitempty" doc:"Absent until it has ended. For paused, how long the guest ran on before it stood still"`
	ExitCode   *int     `json:"exit_code,omitempty"`
	Signal     string   `json:"signal,omitempty"`
	TimedOut   bool     `json:"timed_out,omitempty"`
	OOMKilled  bool     `json:"oom_killed,omitempty"`
	Bytes      *int64   `json:"bytes,omitempty"`
	Attempts   int64    `json:"attempts,omitempty" doc:"At a denied connection"`
	Error      string   `json:"error,omitempty" doc:"Why it did not start or finish: an errno, an error's reason, or interrupted"`
}

// Took words its duration, if it has one.
func (e EventEnd) Took() string {
	if e.DurationMS == nil {
		return ""
	}
	took := time.Duration(*e.DurationMS * float64(time.Millisecond))
	if took > time.Second {
		return took.Round(100 * time.Millisecond).String()
	}
	return max(took.Round(time.Millisecond), time.Millisecond).String()
}

var denials = map[string]string{DeniedByRules: "no rule allows it", DeniedAsLocal: "not a public address", DeniedByQuota: "bandwidth used up"}

// Result words how it went, with size wording a number of bytes.
func (e Event) Result(size func(int64) string) string {
	switch {
	case e.Kind == EventDenied && e.Attempts > 1:
		return fmt.Sprintf("%s, %d times", cmp.Or(denials[e.Reason], e.Reason), e.Attempts)
	case e.Kind == EventDenied:
		return cmp.Or(denials[e.Reason], e.Reason)
	case e.TimedOut:
		return "timed out"
	case e.OOMKilled:
		return "out of memory"
	case e.Error+e.Signal != "":
		return e.Error + e.Signal
	case e.ExitCode != nil:
		return fmt.Sprint("exit ", *e.ExitCode)
	case e.Bytes != nil:
		return size(*e.Bytes)
	case e.DurationMS == nil && e.Kind != EventStatus && e.Kind != EventSync:
		return "no end yet"
	}
	return ""
}

// AuditEvent is a request that changed something, was forbidden, or was made for another account.
type AuditEvent struct {
	At        Time   `json:"at" format:"date-time"`
	Account   string `json:"account" doc:"The one that it was about"`
	Actor     string `json:"actor" doc:"The one that made it"`
	Key       string `json:"key,omitempty" doc:"The id of its key; absent on the local socket"`
	Action    string `json:"action" doc:"The operation's id"`
	Target    string `json:"target,omitempty" doc:"What it named, or what it made"`
	Detail    string `json:"detail,omitempty" doc:"What an operator asked for, as JSON"`
	Status    int    `json:"status" doc:"The answer's HTTP status"`
	Address   string `json:"address,omitempty"`
	RequestID string `json:"request_id,omitempty"`
}

// Relative is a sandbox in a tree of forks.
type Relative struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Status     Status `json:"status"`
	ForkedFrom string `json:"forked_from,omitempty"`
	CreatedAt  Time   `json:"created_at" format:"date-time"`
}

// ForkTree is a sandbox's ancestors, and all that was forked from them.
type ForkTree struct {
	Sandboxes []Relative `json:"sandboxes" doc:"Oldest first, so the root comes first"`
	Truncated bool       `json:"truncated" doc:"Some are left out"`
}
