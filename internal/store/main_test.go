//go:build linux

package store

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/test/services"
)

var (
	server     *services.Postgres
	onPostgres bool
)

// Every test runs on SQLite, and then again on PostgreSQL, but for those that are of one alone.
func TestMain(m *testing.M) {
	var err error
	if server, err = services.StartPostgres(""); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
	defer server.Close()
	for _, pass := range []struct{ database, skip string }{{"SQLite", "^TestCluster"}, {"PostgreSQL", "Upgrade|FirstRelease|WholeHistory"}} {
		flag.Parse()
		_ = flag.Set("test.skip", pass.skip)
		fmt.Println("on", pass.database)
		if onPostgres = pass.database == "PostgreSQL"; m.Run() != 0 {
			return
		}
	}
}

// fresh returns where an empty database is.
func fresh(t *testing.T) string {
	t.Helper()
	if !onPostgres {
		return filepath.Join(t.TempDir(), "db")
	}
	name, err := server.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return server.URL(name)
}

func openAt(ctx context.Context, where string) (*Store, error) {
	if strings.HasPrefix(where, "postgres://") {
		return OpenPostgres(ctx, where)
	}
	return Open(ctx, where)
}
