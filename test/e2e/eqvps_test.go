//go:build linux

package e2e

import (
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// The EQVPS suite sees such a timeout run out.
func TestTimeoutSeconds(t *testing.T) {
	for _, bad := range []api.CreateRequest{
		{TimeoutSeconds: -1}, {TimeoutSeconds: api.MaxTimeoutSeconds + 1}, {TimeoutSeconds: 600, Lifetime: api.Lifetime{TimeoutMinutes: 10}},
	} {
		_, err := srv.Client.Create(t.Context(), bad)
		contains(t, "refusal", refused(t, err, api.ReasonInvalid).Message, "timeout_seconds")
	}
	b := createOn(t, srv, api.CreateRequest{TimeoutSeconds: api.MaxTimeoutSeconds - 1, Lifetime: api.Lifetime{SigtermBeforeExpiry: true}})
	equal(t, "its life", b.ExpiresAt.Sub(b.CreatedAt.Time), 720*time.Hour-time.Second)
	edited, err := srv.Client.Edit(t.Context(), b.ID, api.EditRequest{Labels: map[string]string{"a": "b"}})
	check(t, err)
	equal(t, "after an edit of something else", *edited.ExpiresAt, *b.ExpiresAt)

	b.pause()
	fork := func(minutes *int) box { return b.fork(api.ForkRequest{StartPaused: true, TimeoutMinutes: minutes})[0] }
	heir, timed, lasting := fork(nil), fork(new(5)), fork(new(0))
	equal(t, "a fork's expiry", *heir.ExpiresAt, *b.ExpiresAt)
	equal(t, "its warning", heir.SigtermBeforeExpiry, true)
	equal(t, "that of one with minutes", timed.ExpiresAt.Sub(timed.CreatedAt.Time), 5*time.Minute)
	equal(t, "that of one with none", lasting.ExpiresAt, nil)
	edited, err = srv.Client.Edit(t.Context(), b.ID, api.EditRequest{DisableTimeout: true})
	check(t, err)
	equal(t, "once disabled", edited.ExpiresAt, nil)
}
