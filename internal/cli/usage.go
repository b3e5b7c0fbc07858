package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func addTime(cmd *cobra.Command, into *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		for _, layout := range []string{time.DateOnly, "2006-01", time.RFC3339} {
			if *into, err = time.Parse(layout, text); err == nil {
				return nil
			}
		}
		return errors.New("give a date such as 2027-01-31, a month such as 2027-01, or a time such as 2027-01-31T09:00:00Z")
	})
}

func (a *app) usageCommand() *cobra.Command {
	var period api.Period
	cmd := &cobra.Command{
		Use: "usage", Short: "Show how long your sandboxes have run, and what that cost", Args: arguments(0, 0),
		Long: `Show how long your sandboxes have run, and what that cost: by default for each of
the last 30 days. Days and hours are UTC's, and only whole ones are summed.

--csv prints the ledger instead, and by default all of it. It has a line for each
stretch of running that began in the period. No stretch crosses a full hour.`,
		Example: "  mayfly usage --by shape\n  mayfly usage --csv --from 2027-01 --to 2027-02 > january.csv",
	}
	addTime(cmd, &period.From, "from", "begin at this `date` or time")
	addTime(cmd, &period.To, "to", "end before this `date` or time (default: now)")
	by := cmd.Flags().String("by", "day", "`day|hour|shape`: what each line is for")
	asCSV := cmd.Flags().Bool("csv", false, "print the ledger as CSV")
	format := addOutput(cmd)
	cmd.RunE = a.forAccount(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		switch {
		case *asCSV && (format.json || cmd.Flags().Changed("by")):
			return errors.New("--csv prints every line of the ledger, so it does not go with --json or --by")
		case *asCSV:
			return exportLedger(ctx, c, period)
		case *by == "day" && !cmd.Flags().Changed("by") && !inWhole(api.BucketDay, period):
			*by, period.Bucket = "hour", api.BucketHour
		case *by == "day" || *by == "hour":
			period.Bucket = api.Bucket(*by)
		case *by == "shape" && !inWhole(api.BucketDay, period):
			period.Bucket = api.BucketHour
		case *by != "shape":
			return errors.New("--by must be day, hour or shape")
		}
		report, err := c.Usage(ctx, period)
		if err != nil {
			return err
		}
		if !inWhole(report.Bucket, period) {
			warn("only whole %ss are summed, so this is from %s to %s", report.Bucket, report.From.UTC().Format(time.RFC3339), report.To.UTC().Format(time.RFC3339))
		}
		return format.print(report, func(t *table) { tabulateUsage(t, report, *by) })
	})
	return cmd
}

// inWhole reports whether a period begins and ends with a bucket, where it is given.
func inWhole(bucket api.Bucket, p api.Period) bool {
	return p.From.Truncate(bucket.Length()).Equal(p.From) && p.To.Truncate(bucket.Length()).Equal(p.To)
}

func exportLedger(ctx context.Context, c *client.Client, period api.Period) error {
	lines, err := c.ExportLedger(ctx, period)
	if err != nil {
		return err
	}
	defer lines.Close()
	if _, err := io.Copy(os.Stdout, lines); err != nil {
		return fmt.Errorf("the export is not complete: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

func tabulateUsage(t *table, report api.UsageReport, by string) {
	columns := 5
	if report.Balance != nil || report.Total.Cost > 0 {
		columns++
	}
	row := func(name string, used api.Consumed) {
		t.row([]any{name, used.Sandboxes, inSeconds(used.RunningSeconds), fmt.Sprintf("%.3f", used.VCPUSeconds/3600), fmt.Sprintf("%.3f", used.GiBSeconds/3600), used.Cost}[:columns]...)
	}
	heading := map[string]string{"day": "DAY (UTC)", "hour": "HOUR (UTC)", "shape": "SHAPE"}[by]
	t.row([]any{heading, "SANDBOXES", "RUNNING", "VCPU-HOURS", "GIB-HOURS", "CREDITS"}[:columns]...)
	if by == "shape" {
		for _, shape := range slices.Sorted(maps.Keys(report.ByShape)) {
			row(shape, report.ByShape[shape])
		}
	}
	layout := map[string]string{"day": time.DateOnly, "hour": "2006-01-02 15:04"}[by]
	for _, bucket := range report.Buckets {
		if layout != "" && bucket.Consumed != (api.Consumed{}) {
			row(bucket.Start.UTC().Format(layout), bucket.Consumed)
		}
	}
	if row("in all", report.Total); report.Balance != nil {
		t.row()
		t.row("balance", inCredits(report.Balance))
	}
}
