//go:build linux

package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
)

const defaultRegion = "us-east-1"

// Config is all that a machine needs to use a bucket. As JSON it holds the secrets.
type Config struct {
	Endpoint string `json:"endpoint,omitempty"` // empty for Amazon's
	Region   string `json:"region,omitempty"`
	Name     string `json:"name"`
	Prefix   string `json:"prefix,omitempty"`
	// PathStyle puts the bucket's name in the path, not in the host's name.
	PathStyle    bool   `json:"path_style,omitempty"`
	AccessKey    string `json:"access_key"`
	SecretKey    string `json:"secret_key"`
	SessionToken string `json:"session_token,omitempty"`
	// Key, of 32 bytes, encrypts every object. Parse does not set it.
	Key []byte `json:"key"`
}

// No error here quotes its input, any part of which may be a misplaced secret.
var (
	errForm        = errors.New("a bucket's URL has the form s3://NAME/PREFIX?endpoint=https://HOST&region=REGION&path_style=true")
	errCredentials = errors.New("a bucket's URL must not hold credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")

	validBucket = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	validRegion = regexp.MustCompile(`^[A-Za-z0-9_-]{0,63}$`)
	validPrefix = regexp.MustCompile(`^([A-Za-z0-9_][A-Za-z0-9._-]*(/|$))*$`)
	secretLike  = regexp.MustCompile(`(?i)key|secret|token|pass|credential`)
)

// Parse reads s3://name/prefix?endpoint=…&region=…&path_style=…, and the AWS_
// variables for what that leaves out. path_style defaults to true with an endpoint,
// or with a dot in the name, which no wildcard certificate covers.
func Parse(text string) (Config, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "@") {
		return Config{}, errCredentials
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "s3" || u.Host == "" || u.Fragment != "" {
		return Config{}, errForm
	}
	query, err := parseQuery(u.RawQuery)
	if err != nil {
		return Config{}, err
	}
	// A Secret that was made from a file often ends in a newline.
	env := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	c := Config{
		Endpoint:     strings.TrimRight(cmp.Or(query.Get("endpoint"), env("AWS_ENDPOINT_URL")), "/"),
		Region:       cmp.Or(query.Get("region"), env("AWS_REGION"), defaultRegion),
		Name:         u.Host,
		Prefix:       strings.Trim(u.Path, "/"),
		AccessKey:    env("AWS_ACCESS_KEY_ID"),
		SecretKey:    env("AWS_SECRET_ACCESS_KEY"),
		SessionToken: env("AWS_SESSION_TOKEN"),
	}
	c.PathStyle = c.Endpoint != "" || strings.Contains(c.Name, ".")
	if query.Has("path_style") {
		if c.PathStyle, err = strconv.ParseBool(query.Get("path_style")); err != nil {
			return Config{}, errors.New("a bucket's path_style is true or false")
		}
	}
	if _, err := c.check(); err != nil {
		return Config{}, err
	}
	return c, nil
}

func parseQuery(text string) (url.Values, error) {
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, errForm
	}
	for name, values := range query {
		switch {
		case secretLike.MatchString(name):
			return nil, errCredentials
		case name != "endpoint" && name != "region" && name != "path_style" || len(values) > 1:
			err = errors.New("a bucket's URL takes only endpoint, region and path_style, once each")
		}
	}
	return query, err
}

// check covers all but Key, and returns the endpoint.
func (c Config) check() (*url.URL, error) {
	switch {
	case !validBucket.MatchString(c.Name) || strings.Contains(c.Name, ".."):
		return nil, errors.New("a bucket's name is 3 to 63 lower-case letters, digits, dots and hyphens; a server goes in ?endpoint=")
	case !validPrefix.MatchString(c.Prefix) || len(c.Prefix) > 512:
		return nil, errors.New("a bucket's prefix is at most 512 letters, digits and ._-/, and each part begins with a letter, a digit or _")
	case !validRegion.MatchString(c.Region):
		return nil, errors.New("a bucket's region is a name such as eu-west-1")
	case strings.Contains(c.Endpoint, "@"):
		return nil, errCredentials
	}
	u, err := url.Parse(cmp.Or(c.Endpoint, "https://s3."+cmp.Or(c.Region, defaultRegion)+".amazonaws.com"))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "":
		return nil, errors.New("a bucket's endpoint is https://HOST[:PORT] or http://HOST[:PORT], with no path")
	case c.AccessKey == "" || c.SecretKey == "":
		return nil, errors.New("a bucket needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; a machine's own role is never used")
	}
	return u, nil
}

// String is a URL for Parse. It holds no secrets.
func (c Config) String() string {
	text := strings.TrimRight("s3://"+c.Name+"/"+c.Prefix, "/") + "?"
	if u, err := url.Parse(c.Endpoint); err == nil && u.Host != "" {
		text += "endpoint=" + u.Scheme + "://" + u.Host + "&"
	}
	return fmt.Sprintf("%sregion=%s&path_style=%t", text, cmp.Or(c.Region, defaultRegion), c.PathStyle)
}

// GoString keeps the secrets out of %#v.
func (c Config) GoString() string { return c.String() }
