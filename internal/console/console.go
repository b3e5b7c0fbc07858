// Package console serves the web console. Its pages are rendered here, from calls to Mayfly's own
// API with the visitor's session, so it can see and do nothing that the visitor's key could not.
package console

import (
	"context"
	"embed"
	"html/template"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Path is where it is served.
const Path = "/console/"

const (
	maxFormBytes = 16 << 10
	formTimeout  = 30 * time.Second
	pageSize     = 25
	policy       = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)

//go:embed pages static
var files embed.FS

// Sessions trades an API key for a secret that a browser may keep.
type Sessions interface {
	SignIn(ctx context.Context, key, address string) (session string, err error)
	SignOut(ctx context.Context, session string) error
}

type console struct {
	mayfly   http.Handler
	sessions Sessions
	log      *slog.Logger
	pages    map[string]*template.Template
}

// Mount returns a handler that serves what is under Path by calling mayfly, and leaves the rest to that.
func Mount(mayfly http.Handler, sessions Sessions, log *slog.Logger) http.Handler {
	c := &console{mayfly: mayfly, sessions: sessions, log: log, pages: parsePages()}
	// SameSite is not enough: a sandbox's URL may be on the same site.
	guard := http.NewCrossOriginProtection()
	guard.SetDenyHandler(c.open(func(*visit) error {
		return api.Errorf(api.ReasonForbidden, "that request came from another site, so nothing was done")
	}))
	guarded := guard.Handler(c.routes())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case (r.URL.Path == "/" || r.URL.Path+"/" == Path) && r.Method == http.MethodGet:
			http.Redirect(w, r, Path, http.StatusFound)
		case !strings.HasPrefix(r.URL.Path, Path):
			mayfly.ServeHTTP(w, r)
		default:
			for name, value := range map[string]string{
				"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Cache-Control": "no-store",
				"Cross-Origin-Resource-Policy": "same-origin", "Cross-Origin-Opener-Policy": "same-origin",
			} {
				w.Header().Set(name, value)
			}
			guarded.ServeHTTP(w, r)
		}
	})
}

var answers = map[string]func(*visit) error{
	"GET {$}": listSandboxes, "GET sandboxes/{sandbox}": showSandbox, "POST sandboxes/{sandbox}/{verb}": changeSandbox,
	"GET templates": listTemplates, "GET templates/{template}": showTemplate, "GET templates/{template}/log": sendLog,
	"GET usage": showUsage, "GET usage.csv": sendLedger, "GET keys": listKeys, "POST keys": createKey, "POST keys/{key}/revoke": revokeKey,
	"GET hosts": listHosts, "GET audit": showAudit, "GET accounts": listAccounts, "POST view-as": viewAs,
}

// Routes lists what needs a session: a method, and a pattern beneath Path.
func Routes() []string { return slices.Sorted(maps.Keys(answers)) }

func (c *console) routes() *http.ServeMux {
	mux := http.NewServeMux()
	handle := func(pattern string, handler http.Handler) {
		method, rest, _ := strings.Cut(pattern, " ")
		mux.Handle(method+" "+Path+rest, handler)
	}
	handle("GET static/{file}", http.HandlerFunc(serveStatic))
	handle("GET sign-in", c.open(signInForm))
	handle("POST sign-in", c.open(signIn))
	handle("POST sign-out", c.open(signOut))
	for pattern, answer := range answers {
		handle(pattern, c.signedIn(answer))
	}
	mux.Handle(Path, c.signedIn(func(*visit) error { return api.Errorf(api.ReasonNotFound, "the console has no such page") }))
	return mux
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=31536000, immutable") // a page names each with its digest
	http.ServeFileFS(w, r, files, "static/"+path.Base(r.PathValue("file")))
}

func parsePages() map[string]*template.Template {
	layout, pages := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "pages/layout.html", "pages/parts.html")), map[string]*template.Template{}
	names, _ := fs.Glob(files, "pages/*.page.html") // the pattern is valid
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".page.html")] = template.Must(template.Must(layout.Clone()).ParseFS(files, name))
	}
	return pages
}
