//go:build linux

package control

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/oklog/ulid/v2"
)

const snapshotPrefix = "snap_"

var (
	adjectives = strings.Fields(`agile amber bold brave breezy bright brisk calm clever cosy crisp daring deft eager fair
		fleet fond gentle glad golden happy hardy jolly keen kind lively lucky mellow merry nimble noble plucky
		proud quick quiet rapid ready sharp shy silver sleek snug spry steady sunny swift tidy vivid warm witty`)
	animals = strings.Fields(`badger beaver beetle bison caddis carp cicada crane cricket curlew darter dipper eel egret
		falcon finch firefly fox gecko grebe hare heron ibis kestrel lark lynx marten midge mink minnow moth newt
		osprey otter owl perch pike plover raven robin salmon shrew skater snipe stoat swan teal trout vole wren`)
)

// pickName returns a name for a sandbox. Once names are seen to collide, it
// draws from many more.
func pickName(attempt int) string {
	name := adjectives[rand.IntN(len(adjectives))] + "-" + animals[rand.IntN(len(animals))]
	if attempt >= 2 {
		name += fmt.Sprintf("-%d", rand.IntN(100_000))
	}
	return name
}

func newSandboxID() string { return "sb-" + strings.ToLower(ulid.Make().String()) }

func newSnapshotID() string { return snapshotPrefix + ulid.Make().String() }
