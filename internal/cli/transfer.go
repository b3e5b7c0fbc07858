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
	"sync"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/tarball"
)

const transferRules = `

As with cp -r, the copy goes inside DESTINATION if that is a directory or ends in
/, and otherwise becomes DESTINATION. A SOURCE that ends in /. is the directory's
contents. Each file arrives whole or not at all. In the sandbox, a path that does
not begin with / is relative to the image's WORKDIR.`

// nameInside is what a copy of source is called inside a directory.
func nameInside(source string) string {
	if name := path.Base(filepath.ToSlash(source)); name != ".." {
		return name
	}
	return "."
}

func printTransfer(format *format, result api.Upload) error {
	return format.print(result, func(t *table) { t.row(fmt.Sprintf("%s (%d bytes)", result.Path, result.Bytes)) })
}

func (a *app) pushCommand() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use: "push SANDBOX SOURCE DESTINATION", SuggestFor: []string{"cp", "copy"}, Short: "Copy a file or a directory into a sandbox", Args: arguments(3, 3),
		Long: "Copy a file or a directory into a sandbox. A SOURCE of - is stdin." + transferRules,
	}
	explain(cmd, "", "mayfly sandbox push work ./project /srv/", "echo hello | mayfly sandbox push work - /tmp/hello.txt")
	cmd.Flags().StringVarP(&user, "user", "u", "", "give the files to this `user` or user:group (default: the image's USER, or root)")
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
	if strings.HasSuffix(destination, "/") || isRemoteDir(ctx, c, id, destination) {
		destination = path.Join(destination, nameInside(source))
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
	if err == nil && info.Type == api.TypeSymlink {
		_, err = c.ReadDir(ctx, id, name)
		return err == nil
	}
	return err == nil && info.Type == api.TypeDir
}

func (a *app) pullCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pull SANDBOX SOURCE DESTINATION", Short: "Copy a file or a directory out of a sandbox", Args: arguments(3, 3),
		Long: "Copy a file or a directory out of a sandbox. A DESTINATION of - is stdout, where a\ndirectory becomes a tar archive." + transferRules,
	}
	explain(cmd, "Any .git directory is left out, since its hooks would run on this machine.",
		"mayfly sandbox pull work /srv/project/report.txt .", "mayfly sandbox pull work /srv/project - >project.tar")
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
	if destination, err = localTarget(source, destination); err != nil {
		return result, err
	}
	result.Path = destination
	warnOfGit := sync.OnceFunc(func() {
		warn(".git was left out, since its hooks would run here; to bring commits back, pull a file from `git bundle`")
	})
	if isDir {
		if err = os.MkdirAll(destination, 0o777); err == nil {
			result.Bytes, err = tarball.UnpackOutsideGit(content, destination, func(string) { warnOfGit() })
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

// localTarget says where a pull goes. The sandbox chooses whether source is a file
// or a directory, and an earlier pull may have left a link, so neither may move it.
func localTarget(source, destination string) (string, error) {
	info, err := os.Lstat(destination)
	if strings.HasSuffix(filepath.ToSlash(destination), "/") || (err == nil && info.IsDir()) {
		destination = filepath.Join(destination, nameInside(source))
		info, err = os.Lstat(destination)
	}
	if err == nil && info.Mode().Type() == fs.ModeSymlink && !isStdStream(destination) {
		return "", fmt.Errorf("%s is a symbolic link; remove it, or name the place that it points to", destination)
	}
	if tarball.InGit(destination) {
		return "", fmt.Errorf("%s is in .git, where nothing from a sandbox is written; name another place", destination)
	}
	return destination, nil
}

func isStdStream(name string) bool {
	return name == "/dev/stdout" || name == "/dev/stderr" || strings.HasPrefix(name, "/dev/fd/")
}

// replaceFile has write fill a new file that then takes the place of name. A
// device or a pipe, such as /dev/stdout, is written to instead.
func replaceFile(name string, mode fs.FileMode, write func(io.Writer) error) error {
	if info, err := os.Stat(name); (err == nil && !info.Mode().IsRegular()) || isStdStream(name) {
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
