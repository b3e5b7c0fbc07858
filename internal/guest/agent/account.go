//go:build linux

package agent

import (
	"fmt"
	"os/user"
	"strconv"
	"strings"
	"syscall"
)

// account is who a command runs as, or who gets a file.
type account struct {
	syscall.Credential
	name, home string
}

// lookupAccount reads "user" or "user:group", each a name or a number. A number
// need not be in the image's files.
func lookupAccount(spec string) (account, error) {
	if spec == "" {
		return account{name: "root", home: "/root"}, nil
	}
	name, group, hasGroup := strings.Cut(spec, ":")
	found, err := user.Lookup(name)
	if uid, numeric := parseID(name); numeric {
		if found, err = user.LookupId(name); err != nil {
			found, err = &user.User{Uid: name, Gid: fmt.Sprint(uid), Username: name, HomeDir: "/"}, nil
		}
	}
	if err != nil && name == "root" {
		found, err = &user.User{Uid: rootUser, Gid: rootUser, Username: name, HomeDir: "/root"}, nil
	}
	if err != nil {
		return account{}, faultf(syscall.EINVAL, "no user %q in the sandbox's /etc/passwd; give a numeric uid, or add the user", name)
	}
	acct := account{name: found.Username, home: found.HomeDir}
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
	return 0, faultf(syscall.EINVAL, "no group %q in the sandbox's /etc/group; give a numeric gid, or add the group", name)
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return uint32(id), err == nil
}
