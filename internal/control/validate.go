//go:build linux

package control

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

var (
	dnsLabel     = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	snapshotName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	envKey       = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

func invalid(format string, args ...any) error { return api.Errorf(api.ReasonInvalid, format, args...) }

func checkName(name string) error {
	if name != "" && (len(name) > api.MaxNameBytes || !dnsLabel.MatchString(name)) {
		return invalid("name %.64q is not valid; use up to %d lower-case letters, digits and inner dashes", name, api.MaxNameBytes)
	}
	return nil
}

func checkSnapshotName(name string) error {
	looksLikeID := strings.HasPrefix(name, snapshotPrefix) && len(name) == len(newSnapshotID())
	if name != "" && (len(name) > api.MaxSnapshotNameBytes || !snapshotName.MatchString(name) || looksLikeID) {
		return invalid("name %.64q is not valid; use up to %d letters, digits, dots, dashes and underscores, a letter or digit first, and nothing like an id",
			name, api.MaxSnapshotNameBytes)
	}
	return nil
}

// checkLifetime takes, in hasDeadline, whether timeout_seconds has set an expiry.
func checkLifetime(l api.Lifetime, hasDeadline bool) error {
	within := func(field string, value, least, most int) error {
		if value != 0 && (value < least || value > most) {
			return invalid("%s must be between %d and %d", field, least, most)
		}
		return nil
	}
	if l.SigtermBeforeExpiry && l.TimeoutMinutes == 0 && !hasDeadline {
		return invalid("sigterm_before_expiry needs timeout_minutes")
	}
	return cmp.Or(
		within("timeout_minutes", l.TimeoutMinutes, api.MinTimeoutMinutes, api.MaxTimeoutMinutes),
		within("auto_pause_after_seconds", l.AutoPauseAfterSeconds, api.MinAutoPauseSeconds, api.MaxIdleSeconds),
		within("destroy_after_idle_seconds", l.DestroyAfterIdleSeconds, api.MinDestroyIdleSeconds, api.MaxIdleSeconds),
	)
}

func checkTimeoutSeconds(seconds int, hasMinutes bool) error {
	switch {
	case seconds < 0 || seconds > api.MaxTimeoutSeconds:
		return invalid("timeout_seconds must be between 1 and %d", api.MaxTimeoutSeconds)
	case seconds > 0 && hasMinutes:
		return invalid("give timeout_seconds or timeout_minutes, not both")
	}
	return nil
}

func checkDisk(mib int) error {
	if mib < 0 || mib > api.MaxDiskMiB || mib%api.DiskStepMiB != 0 {
		return invalid("disk_mib %d is not valid; use a multiple of %d up to %d", mib, api.DiskStepMiB, api.MaxDiskMiB)
	}
	return nil
}

// checkEnv never quotes a value, nor the part of a bad key that may be one.
func checkEnv(field string, env map[string]string) error {
	if len(env) > api.MaxEnvKeys {
		return invalid("%s has %d keys; the limit is %d", field, len(env), api.MaxEnvKeys)
	}
	total := 0
	for key, value := range env {
		switch name, _, _ := strings.Cut(key, "="); {
		case !envKey.MatchString(key):
			return invalid("%s: the key that begins %.32q is not valid; use letters, digits and underscores, and no digit first", field, name)
		case len(key)+len(value) > api.MaxEnvValueBytes:
			return invalid("%s: %.64s is over the limit of %d bytes; upload it as a file", field, key, api.MaxEnvValueBytes)
		case strings.ContainsRune(value, 0):
			return invalid("%s: the value of %.64s has a NUL byte, which no environment can hold", field, key)
		}
		total += len(key) + len(value)
	}
	if total > api.MaxEnvBytes {
		return invalid("%s has %d bytes; the limit is %d, so upload the large values as files", field, total, api.MaxEnvBytes)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	if len(labels) > api.MaxLabels {
		return invalid("there are %d labels; the limit is %d", len(labels), api.MaxLabels)
	}
	total := 0
	for key, value := range labels {
		switch {
		case key == "" || len(key) > api.MaxLabelKeyBytes:
			return invalid("label key %.64q must have 1 to %d bytes", key, api.MaxLabelKeyBytes)
		case len(value) > api.MaxLabelValueBytes:
			return invalid("the value of label %q is over the limit of %d bytes", key, api.MaxLabelValueBytes)
		case strings.ContainsRune(key+value, 0):
			return invalid("label %q has a NUL byte; remove it", key)
		}
		total += len(key) + len(value)
	}
	if total > api.MaxLabelBytes {
		return invalid("the labels have %d bytes; the limit is %d", total, api.MaxLabelBytes)
	}
	return nil
}

func checkText(field, value string, limit int) error {
	if len(value) > limit {
		return invalid("%s has %d bytes; the limit is %d", field, len(value), limit)
	}
	if strings.ContainsRune(value, 0) {
		return invalid("%s has a NUL byte; remove it", field)
	}
	return nil
}
