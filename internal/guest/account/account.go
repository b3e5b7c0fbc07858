//go:build linux

// Package account finds the users of a guest's image.
package account

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// Root is for what the agent runs on its own account, whatever the image's USER.
const Root = "0"

// Account is who a command runs as, or who gets a file.
type Account struct {
	syscall.Credential
	Name, Home string
}

// Lookup reads "user" or "user:group", each a name or a number. A number
// need not be in the image's files.
func Lookup(spec string) (Account, error) {
	if spec == "" {
		return Account{Name: "root", Home: "/root"}, nil
	}
	name, group, hasGroup := strings.Cut(spec, ":")
	found, err := user.Lookup(name)
	if uid, numeric := parseID(name); numeric {
		if found, err = user.LookupId(name); err != nil {
			found, err = &user.User{Uid: name, Gid: fmt.Sprint(uid), Username: name, HomeDir: "/"}, nil
		}
	}
	if err != nil && name == "root" {
		found, err = &user.User{Uid: Root, Gid: Root, Username: name, HomeDir: "/root"}, nil
	}
	if err != nil {
		return Account{}, invalid("no user %q in the sandbox's /etc/passwd; give a numeric uid, or add the user", name)
	}
	acct := Account{Name: found.Username, Home: found.HomeDir}
	acct.Uid, _ = parseID(found.Uid)
	acct.Gid, _ = parseID(found.Gid)
	if hasGroup {
		acct.Gid, err = lookupGroup(group)
		return acct, err
	}
	ids, _ := found.GroupIds() // an image need not have /etc/group
	for _, text := range ids {
		if gid, ok := parseID(text); ok {
			acct.Groups = append(acct.Groups, gid)
		}
	}
	return acct, nil
}

func lookupGroup(name string) (uint32, error) {
	if gid, numeric := parseID(name); numeric {
		return gid, nil
	}
	if found, err := user.LookupGroup(name); err == nil {
		if gid, ok := parseID(found.Gid); ok {
			return gid, nil
		}
	}
	return 0, invalid("no group %q in the sandbox's /etc/group; give a numeric gid, or add the group", name)
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return uint32(id), err == nil
}

// CanEnter goes by the permission bits of a directory and those above it.
func (a Account) CanEnter(dir string) bool {
	for dir, _ = filepath.EvalSymlinks(dir); a.Uid != 0 && len(dir) > 1; dir = filepath.Dir(dir) {
		var stat unix.Stat_t
		err, search := unix.Stat(dir, &stat), uint32(unix.S_IXOTH)
		if stat.Uid == a.Uid {
			search = unix.S_IXUSR
		} else if stat.Gid == a.Gid || slices.Contains(a.Groups, stat.Gid) {
			search = unix.S_IXGRP
		}
		if err != nil || stat.Mode&search == 0 {
			return false
		}
	}
	return true
}

func invalid(format string, args ...any) error {
	return &protocol.Fault{Errno: syscall.EINVAL, Message: fmt.Sprintf(format, args...)}
}

// Shell returns the user's own shell if that is one that can be used, or else any. It
// is empty if the image has none.
func (a Account) Shell() string {
	shells := []string{"/bin/bash", "/bin/sh", "/busybox/sh"}
	passwd, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) == 7 && fields[0] == a.Name && !slices.Contains([]string{"nologin", "false"}, filepath.Base(fields[6])) {
			shells = slices.Insert(shells, 0, fields[6])
		}
	}
	for _, shell := range shells {
		if info, err := os.Stat(shell); err == nil && info.Mode().IsRegular() {
			return shell
		}
	}
	return ""
}

// Become makes the calling process this user's, for good.
func (a Account) Become() error {
	groups := make([]int, len(a.Groups))
	for i, gid := range a.Groups {
		groups[i] = int(gid)
	}
	return errors.Join(syscall.Setgroups(groups), syscall.Setgid(int(a.Gid)), syscall.Setuid(int(a.Uid)))
}
