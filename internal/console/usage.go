package console

import (
	"cmp"
	"io"
	"net/http"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const day = 24 * time.Hour

var usageRanges = []struct {
	name   string
	length time.Duration
	bucket api.Bucket
}{{"24 hours", day, api.BucketHour}, {"7 days", 7 * day, api.BucketDay}, {"30 days", 30 * day, api.BucketDay}, {"90 days", 90 * day, api.BucketDay}}

type usagePage struct {
	api.UsageReport
	Tabs    []tab
	Billed  bool
	Prices  api.Prices
	Plots   []barPlot
	Entries []api.Entry
	Older   string
}

func showUsage(v *visit) (err error) {
	var (
		page   usagePage
		period api.Period
	)
	for _, one := range usageRanges {
		current := one.name == cmp.Or(v.r.FormValue("last"), "30 days")
		if page.Tabs = append(page.Tabs, tab{Name: one.name, Link: "?last=" + one.name, Current: current}); current {
			period = api.Period{From: time.Now().Add(one.bucket.Length() - one.length), Bucket: one.bucket}
		}
	}
	var pricesErr error
	page.UsageReport, err = v.api.Usage(v.ctx, period)
	page.Prices, pricesErr = v.api.Prices(v.ctx)
	ledger, ledgerErr := v.api.Ledger(v.ctx, "", client.Part{Cursor: v.r.FormValue("cursor"), Limit: pageSize})
	if err := cmp.Or(err, pricesErr, ledgerErr); err != nil {
		return err
	}
	page.Billed = page.Prices.Billing || page.Total.Cost > 0
	page.Plots, page.Entries, page.Older = usagePlots(page.UsageReport, page.Billed), ledger.Data, v.link("cursor", ledger.Next)
	return v.render("usage", page)
}

func sendLedger(v *visit) error {
	lines, err := v.api.ExportLedger(v.ctx, api.Period{})
	if err != nil {
		return err
	}
	defer lines.Close()
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", `attachment; filename="mayfly-usage.csv"`)
	if _, err := io.Copy(v.w, lines); err != nil {
		panic(http.ErrAbortHandler) // so that it cannot look whole
	}
	return nil
}
