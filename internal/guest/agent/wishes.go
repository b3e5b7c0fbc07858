//go:build linux

package agent

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// selfFIFO takes a word and a reason on each line.
const selfFIFO = "/run/self"

var fifoWords = map[string]string{
	"pause": protocol.WishPause, "park": protocol.WishPause,
	"delete": protocol.WishDelete, "retire": protocol.WishDelete, "rm": protocol.WishDelete, "destroy": protocol.WishDelete,
}

// wishes holds a sandbox's request to be paused or deleted until the host has
// acted on it, so that one made while the daemon is down is not lost.
type wishes struct {
	mu      sync.Mutex
	serial  int64
	pending *protocol.Wish
	made    chan struct{} // closed and replaced with each wish
}

func (w *wishes) listen() error {
	w.made = make(chan struct{})
	listener, err := net.Listen("tcp4", api.SelfAddress)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: w, ReadTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	go func() { _ = server.Serve(listener) }()

	_, _ = os.MkdirAll("/run", 0o755), os.Remove(selfFIFO)
	err = errors.Join(unix.Mkfifo(selfFIFO, 0), os.Chmod(selfFIFO, 0o622))
	// Open for writing too, it never reaches its end.
	fifo, openErr := os.OpenFile(selfFIFO, os.O_RDWR, 0)
	if err = errors.Join(err, openErr); err != nil {
		fmt.Println("no", selfFIFO+":", err) // a used disk may be full, which must not stop its boot
		return nil
	}
	go w.readLines(bufio.NewReader(fifo))
	return nil
}

func (w *wishes) readLines(fifo *bufio.Reader) {
	for {
		line, _, err := fifo.ReadLine()
		if err != nil {
			return
		}
		word, reason, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
		if action, ok := fifoWords[word]; ok {
			w.add(action, reason[:min(len(reason), api.MaxSelfReasonBytes)])
		} else if word != "" {
			fmt.Printf("%s: %.32q is neither pause nor delete\n", selfFIFO, word)
		}
	}
}

func (w *wishes) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	action, _ := strings.CutPrefix(r.URL.Path, "/self/")
	switch reason := r.URL.Query().Get("reason"); {
	case action != protocol.WishPause && action != protocol.WishDelete:
		http.Error(out, "the routes are POST /self/pause and POST /self/delete", http.StatusNotFound)
	case r.Method != http.MethodPost:
		out.Header().Set("Allow", http.MethodPost)
		http.Error(out, "this route takes POST", http.StatusMethodNotAllowed)
	case len(reason) > api.MaxSelfReasonBytes:
		http.Error(out, fmt.Sprintf("reason is over the limit of %d bytes", api.MaxSelfReasonBytes), http.StatusBadRequest)
	default:
		body := `{"status":"accepted","action":"` + action + `"}` + "\n"
		out.Header().Set("Content-Type", "application/json")
		out.Header().Set("Content-Length", fmt.Sprint(len(body)))
		out.WriteHeader(http.StatusAccepted)
		_, _ = out.Write([]byte(body))
		_ = http.NewResponseController(out).Flush() // before the VM can stop
		w.add(action, reason)
	}
}

func (w *wishes) add(action, reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending != nil && w.pending.Action == protocol.WishDelete {
		return
	}
	w.serial++
	w.pending = &protocol.Wish{Serial: w.serial, Action: action, Reason: reason}
	close(w.made)
	w.made = make(chan struct{})
}

// forget drops the wish that a restored guest finds. A pause has been granted by
// then, but the same sandbox is still owed a delete that a pause overtook.
func (w *wishes) forget(same bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending != nil && (!same || w.pending.Action != protocol.WishDelete) {
		w.pending = nil
	}
}

// watch replies once there is a wish that the host has not handled.
func (w *wishes) watch(call *protocol.Call) (protocol.Reply, error) {
	over := whenOver(call)
	for {
		w.mu.Lock()
		if w.pending != nil && w.pending.Serial == call.Request.Handled {
			w.pending = nil
		}
		pending, made := w.pending, w.made
		w.mu.Unlock()
		if pending != nil {
			return protocol.Reply{Wish: pending}, nil
		}
		select {
		case <-made:
		case <-over:
			return protocol.Reply{}, nil
		}
	}
}
