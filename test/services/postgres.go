//go:build linux

package services

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// nobody runs the server for root, whom it refuses.
const nobody = 65534

// Postgres is a PostgreSQL server of Debian's.
type Postgres struct {
	dir, bin, ip string
	port         int
	process      *os.Process
	exited       chan struct{}
}

// StartPostgres starts a server in the caller's network namespace, on a free port of listenIP, or with "" on a socket alone.
func StartPostgres(listenIP string) (_ *Postgres, err error) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is valid
	if len(installed) == 0 {
		return nil, errors.New("PostgreSQL is not installed; `make test-packages` installs it")
	}
	p := &Postgres{bin: filepath.Dir(installed[len(installed)-1]), ip: listenIP, port: 5432}
	if listenIP != "" {
		free, err := net.Listen("tcp", listenIP+":0")
		if err != nil {
			return nil, err
		}
		p.port, _ = free.Addr().(*net.TCPAddr).Port, free.Close()
	}
	if p.dir, err = os.MkdirTemp("/var/tmp", "mayfly-pg-"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		err = os.Chown(p.dir, nobody, nobody)
	}
	if said, initErr := p.command("initdb", "--no-sync", "--auth=trust", "--username=mayfly", "--encoding=UTF8", "--locale=C.UTF-8").CombinedOutput(); initErr != nil {
		err = fmt.Errorf("initdb: %w: %s", initErr, said)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(p.dir, "pg_hba.conf"), []byte("local all all trust\nhost all all all trust\n"), 0o600)
	}
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), append([]string{"-D", p.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// Start starts it again after Crash, and returns once it answers.
func (p *Postgres) Start() error {
	log, err := os.OpenFile(p.dir+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command("postgres", "-k", p.dir, "-h", p.ip, "-p", strconv.Itoa(p.port), "-c", "max_connections=300", "-c", "shared_preload_libraries=pg_stat_statements")
	cmd.Stdout, cmd.Stderr = log, log
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // Pdeathsig is tied to the thread
		defer close(exited)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	p.process, p.exited = cmd.Process, exited
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if err = p.Run("postgres", "SELECT"); err == nil {
			return nil
		}
	}
	said, _ := os.ReadFile(log.Name())
	return fmt.Errorf("start PostgreSQL: %w\n%s", err, said)
}

// URL is that of one of its databases.
func (p *Postgres) URL(database string) string {
	if p.ip == "" {
		return "postgres://mayfly@/" + database + "?host=" + url.QueryEscape(p.dir)
	}
	return fmt.Sprintf("postgres://mayfly@%s:%d/%s?sslmode=disable", p.ip, p.port, database)
}

// Run runs a statement in a database, and scans its one row if it is given anywhere to.
func (p *Postgres) Run(database, statement string, into ...any) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, p.URL(database))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if len(into) > 0 {
		return conn.QueryRow(ctx, statement).Scan(into...)
	}
	_, err = conn.Exec(ctx, statement)
	return err
}

// NewDatabase makes an empty one, and returns its name.
func (p *Postgres) NewDatabase() (string, error) {
	name := "test_" + strings.ToLower(rand.Text()[:12])
	return name, p.Run("postgres", "CREATE DATABASE "+name)
}

// Dump returns a database as pg_dump has it.
func (p *Postgres) Dump(database string) ([]byte, error) {
	return exec.Command(filepath.Join(p.bin, "pg_dump"), "--format=custom", p.URL(database)).Output()
}

// Restore replaces a database, which nothing may be using, with a Dump.
func (p *Postgres) Restore(database string, dump []byte) error {
	if err := p.Run("postgres", "DROP DATABASE "+database+" WITH (FORCE)"); err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(p.bin, "pg_restore"), "--create", "--exit-on-error", "--dbname="+p.URL("postgres"))
	cmd.Stdin = bytes.NewReader(dump)
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_restore: %w: %s", err, said)
	}
	return nil
}

// Crash stops it at once, with no checkpoint.
func (p *Postgres) Crash() {
	if p.process != nil {
		_ = p.process.Signal(syscall.SIGQUIT)
		<-p.exited
		p.process = nil
	}
}

// Close stops it, and deletes its files.
func (p *Postgres) Close() error {
	p.Crash()
	return errors.Join(os.RemoveAll(p.dir), os.RemoveAll(p.dir+".log"))
}
