package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/tarball"
)

const transferRules = `

A directory's contents are merged into DESTINATION. A file replaces DESTINATION,
or goes inside it if that is a directory. If DESTINATION ends in /, either goes
inside it under its own name. Each file arrives whole or not at all.`

func printTransfer(format *format, result api.Upload) error {
	return format.print(result, func(t *table) { t.row(fmt.Sprintf("%s (%d bytes)", result.Path, result.Bytes)) })
}

func (a *app) pushCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use: "push SANDBOX SOURCE DESTINATION", Short: "Copy a file or a directory into a sandbox", Args: arguments(3, 3),
		Long: "Copy a file or a directory into a sandbox. A SOURCE of - is stdin." + transferRules,
	}
	cmd.Flags().StringVarP(&user, "user", "u", "", "give the files to this `user` or user:group (default root)")
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		result, err := push(ctx, c, id, args[0], args[1], user)
		if err != nil {
			return err
		}
		return printTransfer(format, result)
	})
	return cmd
}

func push(ctx context.Context, c *client.Client, id, source, destination, user string) (result api.Upload, err error) {
	if source == "-" {
		return c.Upload(ctx, id, destination, os.Stdin, client.CreateOptions{User: user})
	}
	file, err := os.Open(source)
	if err != nil {
		return result, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return result, err
	}
	if strings.HasSuffix(destination, "/") || (!info.IsDir() && isRemoteDir(ctx, c, id, destination)) {
		if name := filepath.Base(source); name != ".." {
			destination = path.Join(destination, name)
		}
	}
	if !info.IsDir() {
		return c.Upload(ctx, id, destination, file, client.CreateOptions{Mode: info.Mode().Perm(), User: user})
	}
	archive, writer := io.Pipe()
	defer archive.Close()
	go func() { _ = writer.CloseWithError(tarball.Pack(writer, source)) }()
	return c.UploadArchive(ctx, id, destination, archive, user)
}

func isRemoteDir(ctx context.Context, c *client.Client, id, name string) bool {
	info, err := c.Stat(ctx, id, name)
	return err == nil && info.Type == api.TypeDir
}

func (a *app) pullCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pull SANDBOX SOURCE DESTINATION", Short: "Copy a file or a directory out of a sandbox", Args: arguments(3, 3),
		Long: "Copy a file or a directory out of a sandbox. A DESTINATION of - is stdout, where a\ndirectory becomes a tar archive." + transferRules,
	}
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		result, err := pull(ctx, c, id, args[0], args[1])
		if err != nil || args[1] == "-" {
			return err
		}
		return printTransfer(format, result)
	})
	return cmd
}

func pull(ctx context.Context, c *client.Client, id, source, destination string) (result api.Upload, err error) {
	var content io.ReadCloser
	file, err := c.Download(ctx, id, source)
	refusal, refused := errors.AsType[*api.Error](err)
	isDir := refused && refusal.Errno == "EISDIR"
	if content = file; isDir {
		content, err = c.DownloadArchive(ctx, id, source)
	}
	if err != nil {
		return result, err
	}
	defer content.Close()
	if destination == "-" {
		_, err := io.Copy(os.Stdout, content)
		return result, err
	}
	info, err := os.Stat(destination)
	if strings.HasSuffix(filepath.ToSlash(destination), "/") || (!isDir && err == nil && info.IsDir()) {
		destination = filepath.Join(destination, path.Base(path.Clean(source)))
	}
	result.Path = destination
	if isDir {
		if err = os.MkdirAll(destination, 0o777); err == nil {
			result.Bytes, err = tarball.Unpack(content, destination, nil)
		}
	} else if err = os.MkdirAll(filepath.Dir(destination), 0o777); err == nil {
		err = replaceFile(destination, file.Mode, func(w io.Writer) (err error) {
			result.Bytes, err = io.Copy(w, content)
			return err
		})
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%s was cut short; it may have changed meanwhile, or the sandbox may have ended: %w", source, err)
	}
	return result, err
}

// replaceFile has write fill a new file that then takes the place of name. A
// device or a pipe, such as /dev/stdout, is written to instead.
func replaceFile(name string, mode fs.FileMode, write func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() || strings.HasPrefix(name, "/dev/std") {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	temp, err := os.OpenFile(filepath.Join(filepath.Dir(name), tarball.TempName()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("write %s: %w", name, errors.Unwrap(err))
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(write(temp), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), name)
}
