package api

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// TemplatePrefix begins a template's id.
const TemplatePrefix = "tpl_"

var templateName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// CheckTemplateName refuses one that a template cannot have.
func CheckTemplateName(name string) error {
	if len(name) > MaxTemplateNameBytes || !templateName.MatchString(name) {
		return Errorf(ReasonInvalid, "name %.100q is not valid; use 1 to %d lower-case letters, digits and inner dashes", name, MaxTemplateNameBytes)
	}
	if IsLocalImage(name) {
		return Errorf(ReasonConflict, "%s is a built-in image's name; choose another", name)
	}
	return nil
}

// TemplateStatus is a template's state.
type TemplateStatus string

// The states of a template. CreateOS's clients reject any other.
const (
	TemplatePending  TemplateStatus = "pending"
	TemplateBuilding TemplateStatus = "building"
	TemplateReady    TemplateStatus = "ready"
	TemplateFailed   TemplateStatus = "failed"
)

// Ended reports whether the build is over.
func (s TemplateStatus) Ended() bool { return s == TemplateReady || s == TemplateFailed }

// TemplateRequest asks for a template to be built.
type TemplateRequest struct {
	Name       string `json:"name" doc:"Lower-case letters, digits and dashes"`
	Dockerfile string `json:"dockerfile,omitempty" doc:"Its text. Required, unless base is given"`
	Base       string `json:"base,omitempty" doc:"The image to begin with, where there is no Dockerfile or that has no FROM"`

	Context      string            `json:"context,omitempty" doc:"The id of an upload: a tar archive, which may be compressed, for COPY and ADD. The build uses it up"`
	BuildArgs    map[string]string `json:"build_args,omitempty" doc:"Values for ARG"`
	Target       string            `json:"target,omitempty" doc:"The stage to build; the last if absent"`
	NoCache      bool              `json:"no_cache,omitempty" doc:"Run every step, even those whose layer is cached"`
	Pull         bool              `json:"pull,omitempty" doc:"Ask the registry about each tag, even one that has been pulled"`
	RegistryAuth []RegistryAuth    `json:"registry_auth,omitempty"`

	Egress         []string `json:"egress,omitempty" doc:"What the build's steps may reach, as for a sandbox. Sandboxes do not inherit it"`
	TimeoutSeconds int      `json:"timeout_seconds,omitempty" doc:"For the whole build; an hour if absent"`

	Start *Start `json:"start,omitempty"`
	Shape string `json:"shape,omitempty" doc:"The shape whose snapshot the build takes. Any other gets its own on first use"`

	Replace   bool `json:"replace,omitempty" doc:"If the name is taken, take it over once this build has succeeded"`
	Evictable bool `json:"evictable,omitempty" doc:"The image cache may delete the template, as it does a pulled image"`
}

// Start is a command that runs before a template's snapshot is taken, so that every
// sandbox begins with it running. It has no network until then.
type Start struct {
	Command        []string `json:"command" doc:"The program and its arguments"`
	ReadyCommand   []string `json:"ready_command,omitempty" doc:"Tried until it exits with 0"`
	ReadyPort      int      `json:"ready_port,omitempty" doc:"Tried until it accepts a connection"`
	TimeoutSeconds int      `json:"timeout_seconds,omitempty" doc:"For becoming ready; 300 if absent"`
}

// Timeout is how long the command has to become ready.
func (s *Start) Timeout() time.Duration {
	return cmp.Or(time.Duration(s.TimeoutSeconds)*time.Second, DefaultReadyTimeout)
}

// Check refuses what could not be run. A nil Start is valid.
func (s *Start) Check() error {
	if s == nil {
		return nil
	}
	switch all := strings.Join(slices.Concat(s.Command, s.ReadyCommand), " "); {
	case len(s.Command) == 0 || s.Command[0] == "" || (len(s.ReadyCommand) > 0 && s.ReadyCommand[0] == ""):
		return Errorf(ReasonInvalid, "start needs a command, and each command a program to run")
	case len(all) > MaxStartBytes || strings.ContainsRune(all, 0):
		return Errorf(ReasonInvalid, "start's commands may have %d bytes, and no NUL; put a long script in the image", MaxStartBytes)
	case s.ReadyPort < 0 || s.ReadyPort > 65535:
		return Errorf(ReasonInvalid, "start's ready_port must be between 1 and 65535")
	case s.TimeoutSeconds < 0 || s.TimeoutSeconds > int(MaxReadyTimeout/time.Second):
		return Errorf(ReasonInvalid, "start's timeout_seconds must be between 1 and %d", MaxReadyTimeout/time.Second)
	}
	return nil
}

// Template describes a template, and its build.
type Template struct {
	ID         string         `json:"id"`
	Name       string         `json:"name"`
	Base       string         `json:"base" doc:"The image that its last stage begins with"`
	Status     TemplateStatus `json:"status" enum:"pending,building,ready,failed"`
	Durable    bool           `json:"durable,omitempty" doc:"It is safe in the server's bucket"`
	SizeBytes  int64          `json:"ext4_size_bytes" doc:"Of its root image. The name is CreateOS's; the filesystem is erofs"`
	CreatedAt  Time           `json:"created_at" format:"date-time"`
	BuiltAt    *Time          `json:"built_at,omitempty" format:"date-time"`
	Dockerfile string         `json:"dockerfile,omitempty" doc:"Only with include=dockerfile"`

	Error      string   `json:"error,omitempty" doc:"Why the build failed, with the end of the failing step's output"`
	FailedLine int      `json:"failed_line,omitempty" doc:"The Dockerfile's line, if a step failed"`
	Attempts   int      `json:"attempts" doc:"Above 1 if a restart of the server interrupted the build"`
	Shape      string   `json:"shape"`
	Start      *Start   `json:"start,omitempty"`
	Command    []string `json:"command,omitempty" doc:"Its ENTRYPOINT and CMD. A sandbox does not run that by itself"`
	Evictable  bool     `json:"evictable,omitempty"`
}

// The levels of a line in a build's log.
const (
	LevelInfo  = "info"
	LevelError = "error"
)

// TemplateLog is one line of a followed log. The last has only final, status and, after a failure, error.
type TemplateLog struct {
	Time    *Time  `json:"ts,omitempty" format:"date-time"`
	Level   string `json:"level,omitempty" enum:"info,error"`
	Line    string `json:"line,omitempty"`
	Attempt int    `json:"attempt,omitempty"`

	Final  bool           `json:"final,omitempty"`
	Status TemplateStatus `json:"status,omitempty"`
	Error  string         `json:"error,omitempty"`

	Heartbeat bool `json:"hb,omitempty"`
}
