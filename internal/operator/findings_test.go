package operator

import (
	"strings"
	"testing"
)

func TestOnlyX8664LinuxHosts(t *testing.T) {
	if err := canHost("linux", "amd64"); err != nil {
		t.Error(err)
	}
	for platform, name := range map[[2]string]string{
		{"darwin", "amd64"}: "macOS", {"windows", "amd64"}: "Windows", {"linux", "arm64"}: "Linux on arm64", {"freebsd", "amd64"}: "freebsd",
	} {
		if err := canHost(platform[0], platform[1]); err == nil || !strings.Contains(err.Error(), "not supported on "+name+",") {
			t.Errorf("%v: %v", platform, err)
		}
	}
}
