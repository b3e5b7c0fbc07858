package console

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/inprocess"
)

// visit is a request that is being answered. Its exported fields are for the layout.
type visit struct {
	*console
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	// own acts as the visitor, and api for the account that is being viewed.
	own, api *client.Client

	// Me is the visitor's account, and Account the one that is being viewed.
	Me, Account api.Account
	Section     string
	Notice      notice
	Page        any
}

// Operator reports whether the visitor is one.
func (v *visit) Operator() bool { return v.Me.Role == api.RoleOperator }

// Visiting reports whether the account is not the visitor's own.
func (v *visit) Visiting() bool { return v.Account.ID != v.Me.ID }

// Broke reports whether the account is out of credit.
func (v *visit) Broke() bool { return v.Account.Balance != nil && *v.Account.Balance <= 0 }

// Here is the page's address.
func (v *visit) Here() string { return v.r.URL.RequestURI() }

// open answers anybody, and makes a page of an error.
func (c *console) open(answer func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, ctx: r.Context(), w: w, r: r}
		v.Section, _, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, Path), "/")
		err := v.readForm()
		if err == nil {
			err = answer(v)
		}
		switch reason := api.ReasonOf(err); {
		case err == nil:
		case reason == api.ReasonUnauthorized && r.Method == http.MethodGet && r.URL.Path != Path:
			_ = v.redirect(Path + "sign-in?next=" + url.QueryEscape(v.Here()))
		case reason == api.ReasonUnauthorized:
			_ = v.redirect(Path + "sign-in")
		default:
			status := reason.HTTPStatus()
			_ = v.renderAs(status, "error", struct{ Title, Message string }{http.StatusText(status), sentence(err.Error())})
		}
	})
}

func (v *visit) readForm() error {
	if v.r.Method != http.MethodPost {
		return nil
	}
	controller := http.NewResponseController(v.w)
	_ = controller.SetReadDeadline(time.Now().Add(formTimeout))
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if v.r.ParseForm() != nil {
		return api.Errorf(api.ReasonInvalid, "the form cannot be read, or has more than %d bytes", maxFormBytes)
	}
	_ = controller.SetReadDeadline(time.Time{}) // or it would end a long call
	return nil
}

func (c *console) signedIn(answer func(*visit) error) http.Handler {
	return c.open(func(v *visit) (err error) {
		v.own = inprocess.Client(c.mayfly, v.r, v.cookie(sessionCookie), c.log)
		if v.Me, err = v.own.Account(v.ctx); err != nil {
			return err
		}
		v.api, v.Account = v.own, v.Me
		if other := v.cookie(viewCookie); other != "" && v.Operator() {
			if account, err := v.own.GetAccount(v.ctx, other); err == nil {
				v.api, v.Account = v.own.As(other), account
			}
		}
		return answer(v)
	})
}

func (v *visit) render(name string, page any) error { return v.renderAs(http.StatusOK, name, page) }

func (v *visit) renderAs(status int, name string, page any) error {
	var out bytes.Buffer
	v.Page, v.Notice = page, cmp.Or(v.Notice, v.takeNotice())
	if err := v.pages[name].Execute(&out, v); err != nil {
		v.log.Error("cannot render a page of the console", "page", name, "error", err)
		http.Error(v.w, "the page cannot be shown; see the server's log", http.StatusInternalServerError)
		return nil
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = out.WriteTo(v.w) // it fails only if the visitor has gone
	return nil
}

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

// next is the page of the console that a form asks to go on to.
func (v *visit) next() string {
	to, err := url.Parse(v.r.FormValue("next"))
	if err != nil || to.Host != "" || !strings.HasPrefix(to.Path, Path) || !strings.HasPrefix(path.Clean(to.Path)+"/", Path) {
		return Path
	}
	return (&url.URL{Path: to.Path, RawQuery: to.RawQuery}).String()
}

// link is this page's address with one parameter changed, or none if the value is empty.
func (v *visit) link(name, value string) string {
	if value == "" {
		return ""
	}
	query := v.r.URL.Query()
	query.Set(name, value)
	return "?" + query.Encode()
}
