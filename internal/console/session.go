package console

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	sessionCookie = "mayfly_session"
	// viewCookie has the account that an operator is viewing, and noticeCookie what to say on the next page.
	viewCookie   = "mayfly_view"
	noticeCookie = "mayfly_notice"
)

func (v *visit) secure() bool {
	return v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https"
}

// cookieName has the prefix that keeps a subdomain, such as a sandbox's, from setting it.
func (v *visit) cookieName(name string) string {
	if v.secure() {
		return "__Host-" + name
	}
	return name
}

func (v *visit) cookie(name string) string {
	cookie, err := v.r.Cookie(v.cookieName(name))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie deletes one that is given no value.
func (v *visit) setCookie(name, value string, life time.Duration) {
	cookie := &http.Cookie{Name: v.cookieName(name), Value: value, Path: Path, MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if cookie.Secure = v.secure(); cookie.Secure {
		cookie.Path = "/" // as the prefix demands
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, cookie)
}

// notice is a line at the top of a page.
type notice struct{ Tone, Text string }

// The tones of a notice, and of a status.
const (
	good = "good"
	bad  = "bad"
)

// finish goes on to a page that says how a change went.
func (v *visit) finish(to string, err error, format string, args ...any) error {
	n := notice{good, fmt.Sprintf(format, args...)}
	if api.ReasonOf(err) == api.ReasonUnauthorized {
		return err
	} else if err != nil {
		n = notice{bad, sentence(err.Error())}
	}
	v.setCookie(noticeCookie, base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%s %.600s", n.Tone, n.Text)), time.Minute)
	return v.redirect(to)
}

// takeNotice leaves it for a page that is only being refreshed.
func (v *visit) takeNotice() (n notice) {
	text, _ := base64.RawURLEncoding.DecodeString(v.cookie(noticeCookie))
	if len(text) > 0 && v.r.Header.Get("X-Refresh") == "" {
		v.setCookie(noticeCookie, "", 0)
		n.Tone, n.Text, _ = strings.Cut(string(text), " ")
	}
	return n
}

func signInForm(v *visit) error { return v.render("sign-in", v.next()) }

func signIn(v *visit) error {
	address, _, _ := net.SplitHostPort(v.r.RemoteAddr)
	session, err := v.sessions.SignIn(v.ctx, strings.TrimSpace(v.r.PostFormValue("key")), address)
	if err != nil {
		if v.Notice = (notice{bad, sentence(err.Error())}); api.ReasonOf(err) == api.ReasonUnauthorized {
			v.Notice.Text = "That is not an API key of this server, or it has been revoked. A sandbox's token cannot sign in."
		}
		return v.renderAs(api.ReasonOf(err).HTTPStatus(), "sign-in", v.next())
	}
	v.setCookie(sessionCookie, session, api.SessionLife)
	v.setCookie(viewCookie, "", 0)
	return v.redirect(v.next())
}

func signOut(v *visit) error {
	if err := v.sessions.SignOut(v.ctx, v.cookie(sessionCookie)); err != nil {
		return err
	}
	v.setCookie(sessionCookie, "", 0)
	return v.redirect(Path + "sign-in")
}

func viewAs(v *visit) error {
	account, err := v.own.GetAccount(v.ctx, cmp.Or(v.r.PostFormValue("account"), v.Me.ID))
	if err != nil {
		return err
	}
	v.setCookie(viewCookie, account.ID, api.SessionLife)
	return v.redirect(Path)
}
