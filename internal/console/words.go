package console

import (
	"crypto/sha256"
	"fmt"
	"html/template"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/mayfly-vm/mayfly/api"
)

// functions are for the pages. None returns HTML, so that every value is escaped.
var functions = template.FuncMap{
	"static": staticURL, "ago": func(t api.Time) string { return ago(t.Time) }, "size": size, "seconds": seconds, "credits": credits, "sentence": sentence, "tone": tone, "quota": quota,
	"iso":    func(t api.Time) string { return t.UTC().Format(time.RFC3339) },
	"clock":  func(t api.Time) string { return t.UTC().Format("Jan 2, 15:04:05 UTC") },
	"mib":    func(n int) string { return size(int64(n) << 20) },
	"count":  func(n int) string { return humanize.Comma(int64(n)) },
	"number": humanize.Comma,
	"hours":  func(seconds float64) string { return humanize.FormatFloat("#,###.##", seconds/3600) },
	"minus":  func(a, b int) int { return a - b },
	"result": func(e api.Event) string { return strings.ReplaceAll(e.Result(size), "_", " ") },
	"failed": func(e api.Event) bool {
		return e.Kind == api.EventDenied || e.Error+e.Signal != "" || e.TimedOut || e.OOMKilled || (e.ExitCode != nil && *e.ExitCode != 0)
	},
	"list": func(values ...any) []any { return values },
}

var staticDigest = sync.OnceValue(func() string {
	sum := sha256.New()
	entries, _ := files.ReadDir("static") // it is embedded
	for _, entry := range entries {
		content, _ := files.ReadFile("static/" + entry.Name())
		sum.Write(content)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

func staticURL(name string) string { return Path + "static/" + name + "?" + staticDigest() }

func ago(t time.Time) string {
	switch since := time.Since(t); {
	case since.Abs() >= time.Minute:
		return humanize.Time(t)
	case since > -time.Second:
		return "just now"
	}
	return "within a minute"
}

func size(bytes int64) string {
	return strings.Replace(humanize.IBytes(uint64(max(bytes, 0))), ".0 ", " ", 1)
}

func seconds(n int64) string {
	switch {
	case n < 60:
		return fmt.Sprint(n, " s")
	case n < 3600:
		return fmt.Sprintf("%d min %d s", n/60, n%60)
	}
	return fmt.Sprintf("%s h %d min", humanize.Comma(n/3600), n%3600/60)
}

// credits shows more decimals of a small amount.
func credits(amount api.Credits) string {
	layout := "#,###.##"
	if amount != 0 && max(amount, -amount) < api.Credit {
		layout += "##"
	}
	return strings.Replace(humanize.FormatFloat(layout, float64(amount)/float64(api.Credit)), "-", "−", 1)
}

func sentence(text string) string {
	first, n := utf8.DecodeRuneInString(text)
	if n == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[n:], ".") + "."
}

// tone names the colour of a sandbox's, a template's or a host's status.
func tone(status any) string {
	switch fmt.Sprint(status) {
	case "running", "ready", "active":
		return good
	case "failed", "error", "dead", "suspended":
		return bad
	case "paused":
		return "held"
	case "destroyed", "revoked":
		return "gone"
	}
	return "busy"
}

// gauge is an account's use of one quota.
type gauge struct {
	Used, Limit         float64
	UsedText, LimitText string // which is empty if there is no limit
}

func quota(account api.Account, name api.Quota) gauge {
	word := func(amount float64) string {
		if name == api.QuotaMemory || name == api.QuotaStorage {
			return size(int64(amount) << 20)
		}
		return humanize.Commaf(amount)
	}
	g := gauge{Used: account.InUse[name], UsedText: word(account.InUse[name])}
	if limit, limited := account.Quotas.Limit(name); limited {
		g.Limit, g.LimitText = float64(limit), word(float64(limit))
	}
	return g
}
