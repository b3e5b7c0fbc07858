//go:build linux

package sshd

import (
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
)

const dialTimeout = 20 * time.Second

// route is the request for a TCP channel, whichever side opens it.
type route struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}

// dial serves -L and -D. It connects from inside the guest, so egress rules apply.
func dial(request ssh.NewChannel) {
	var (
		tcp    route
		socket struct {
			Path string
			Rest []byte `ssh:"rest"`
		}
		conn net.Conn
		err  error
	)
	if request.ChannelType() == "direct-tcpip" {
		if err = ssh.Unmarshal(request.ExtraData(), &tcp); err == nil {
			conn, err = net.DialTimeout("tcp", net.JoinHostPort(tcp.Host, fmt.Sprint(tcp.Port)), dialTimeout)
		}
	} else if err = ssh.Unmarshal(request.ExtraData(), &socket); err == nil {
		conn, err = net.DialTimeout("unix", socket.Path, dialTimeout)
	}
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	if channel, requests, err := request.Accept(); err == nil {
		join(channel, requests, conn)
	}
}

// join copies both ways, and passes on each side's end of data.
func join(channel ssh.Channel, requests <-chan *ssh.Request, conn net.Conn) {
	defer channel.Close()
	received := make(chan struct{})
	go func() {
		_, _ = io.Copy(conn, channel)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		close(received)
	}()
	go func() {
		ssh.DiscardRequests(requests) // until the channel is closed
		<-received
		_ = conn.Close()
	}()
	if _, err := io.Copy(channel, conn); err == nil && channel.CloseWrite() == nil {
		<-received
	}
}

// answer serves -R, on the guest's loopback only.
func (s *server) answer(requests <-chan *ssh.Request) {
	for request := range requests {
		var (
			at struct {
				Host string
				Port uint32
			}
			reply []byte
		)
		ok := ssh.Unmarshal(request.Payload, &at) == nil
		switch old := s.forwards[fmt.Sprint(at)]; {
		case ok && request.Type == "tcpip-forward":
			listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", at.Port))
			if ok = err == nil; ok {
				at.Port = uint32(listener.Addr().(*net.TCPAddr).Port)
				s.forwards[fmt.Sprint(at)], reply = listener, ssh.Marshal(struct{ Port uint32 }{at.Port})
				go s.forward(listener, route{Host: at.Host, Port: at.Port, OriginHost: "127.0.0.1"})
			}
		case ok && request.Type == "cancel-tcpip-forward" && old != nil:
			ok = old.Close() == nil
			delete(s.forwards, fmt.Sprint(at))
		default:
			ok = false
		}
		_ = request.Reply(ok, reply)
	}
}

func (s *server) forward(listener net.Listener, to route) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		to.OriginPort = uint32(conn.RemoteAddr().(*net.TCPAddr).Port)
		go func(request []byte) {
			defer conn.Close()
			if channel, requests, err := s.conn.OpenChannel("forwarded-tcpip", request); err == nil {
				join(channel, requests, conn)
			}
		}(ssh.Marshal(to))
	}
}
