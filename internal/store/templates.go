package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Template is the record of a template, and of its build.
type Template struct {
	ID, Owner, Name    string
	Status             api.TemplateStatus
	Base, Shape        string
	Start              *api.Start
	Evictable          bool
	Context            string
	Attempts           int
	Image              string
	Durable            bool
	SizeBytes          int64
	Command            []string
	Error              string
	FailedLine         int
	CreatedAt, BuiltAt time.Time
}

// Recipe is what a template is built from, which is too large to read with every record.
type Recipe struct {
	Dockerfile string
	// Request is sealed, and is kept only until the build ends.
	Request []byte
}

// ErrQueueFull refuses an owner a build over api.MaxQueuedBuilds.
var ErrQueueFull = errors.New("too many builds")

const (
	templateColumns = `id, owner, name, status, base, shape, start, evictable, context, attempts, image, size_bytes, command, error, failed_line, created_at, built_at, durable`
	selectTemplates = `SELECT ` + templateColumns + ` FROM templates WHERE `
)

func (t *Template) fields() []any {
	return []any{
		&t.ID, &t.Owner, &t.Name, &t.Status, &t.Base, &t.Shape, asJSON{&t.Start}, &t.Evictable, &t.Context,
		&t.Attempts, &t.Image, &t.SizeBytes, asJSON{&t.Command}, &t.Error, &t.FailedLine, asMicros{&t.CreatedAt}, asMicros{&t.BuiltAt}, &t.Durable,
	}
}

func (r *Recipe) fields() []any { return []any{&r.Dockerfile, &r.Request} }

// AddTemplate records a template, or fails with ErrNameTaken, ErrTooMany or ErrQueueFull. It
// deletes the failed ones that it replaces and, if it needs the room, the oldest evictable one.
func (s *Store) AddTemplate(ctx context.Context, t *Template, recipe Recipe, replace bool) error {
	return s.writeIn(ctx, ofOwner(t.Owner), func(ctx context.Context, tx *sql.Tx) error {
		others, err := queryAll[Template](ctx, tx, selectTemplates+`owner = $1 ORDER BY id`, t.Owner)
		if err != nil {
			return err
		}
		var queued, replaced int
		for _, other := range others {
			if !other.Status.Ended() {
				queued++
			}
			if other.Name == t.Name {
				replaced++
			}
		}
		spare := slices.IndexFunc(others, func(other *Template) bool { return other.Evictable && other.Status.Ended() })
		switch full := len(others)-replaced >= api.MaxTemplates; {
		case replaced > 0 && !replace:
			return ErrNameTaken
		case queued >= api.MaxQueuedBuilds:
			return ErrQueueFull
		case full && spare < 0:
			return ErrTooMany
		case full:
			if _, err := tx.ExecContext(ctx, `DELETE FROM templates WHERE id = $1`, others[spare].ID); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM templates WHERE owner = $1 AND name = $2 AND status = $3`, t.Owner, t.Name, api.TemplateFailed); err != nil {
			return err
		}
		return insertNamed(ctx, tx, "templates", templateColumns+`, dockerfile, request`, append(t.fields(), recipe.fields()...))
	})
}

// SaveBuild records how far a template's build is, or fails with ErrNotFound. One that is
// ready deletes the older ones of its name, and returns them.
func (s *Store) SaveBuild(ctx context.Context, t *Template) (replaced []*Template, err error) {
	err = s.writeIn(ctx, ofOwner(t.Owner), func(ctx context.Context, tx *sql.Tx) error {
		_, err := queryOne[Template](ctx, tx, `UPDATE templates SET status = $1, attempts = $2, image = $3, size_bytes = $4, error = $5, failed_line = $6,
			built_at = $7, command = $10, request = CASE WHEN $8 THEN NULL ELSE request END WHERE id = $9 RETURNING `+templateColumns,
			t.Status, t.Attempts, t.Image, t.SizeBytes, t.Error, t.FailedLine, asMicros{&t.BuiltAt}, t.Status.Ended(), t.ID, asJSON{&t.Command})
		if err == nil && t.Status == api.TemplateReady {
			replaced, err = queryAll[Template](ctx, tx, `DELETE FROM templates WHERE owner = $1 AND name = $2 AND id < $3 RETURNING `+templateColumns, t.Owner, t.Name, t.ID)
		}
		return err
	})
	return replaced, err
}

// DeleteTemplates deletes and returns an owner's template with an id, or all that have a name.
func (s *Store) DeleteTemplates(ctx context.Context, owner, idOrName string) (deleted []*Template, err error) {
	err = s.writeIn(ctx, ofOwner(owner), func(ctx context.Context, tx *sql.Tx) error {
		deleted, err = queryAll[Template](ctx, tx, `DELETE FROM templates WHERE owner = $1 AND (id = $2 OR name = $2) RETURNING `+templateColumns, owner, idOrName)
		return err
	})
	return deleted, err
}

// Template returns one of an owner's templates, by id or name. A name means the newest that
// has it; with usable, the newest that is ready if there is one.
func (s *Store) Template(ctx context.Context, owner, idOrName string, usable bool) (*Template, error) {
	return queryOne[Template](ctx, s.readers, selectTemplates+`id IN (SELECT CAST($2 AS TEXT) UNION SELECT id FROM templates WHERE owner = $1 AND name = $2) AND +owner = $1
		ORDER BY ($3 AND status = $4) DESC, id DESC LIMIT 1`, owner, idOrName, usable, api.TemplateReady)
}

// Recipe returns a template's.
func (s *Store) Recipe(ctx context.Context, id string) (*Recipe, error) {
	return queryOne[Recipe](ctx, s.readers, `SELECT dockerfile, request FROM templates WHERE id = $1`, id)
}

// Templates returns an owner's templates, or with "" everybody's, newest first.
func (s *Store) Templates(ctx context.Context, owner string) ([]*Template, error) {
	return queryAll[Template](ctx, s.readers, selectTemplates+`$1 IN ('', owner) ORDER BY id DESC`, owner)
}

// LogBatch is lines of a build's log that were written together.
type LogBatch struct {
	Number int
	Lines  []api.TemplateLog
}

func (b *LogBatch) fields() []any { return []any{&b.Number, asJSON{&b.Lines}} }

// AppendLog adds to a template's log, unless that has been deleted.
func (s *Store) AppendLog(ctx context.Context, id string, lines []api.TemplateLog) error {
	return s.exec(ctx, statement(`INSERT INTO template_logs (template_id, batch, lines)
			SELECT id, (SELECT coalesce(max(batch), 0) + 1 FROM template_logs WHERE template_id = $1), $2 FROM templates WHERE id = $1`, id, asJSON{lines}))
}

// LogAfter returns the next few batches of a template's log. The first is number 1.
func (s *Store) LogAfter(ctx context.Context, id string, number int) ([]*LogBatch, error) {
	return queryAll[LogBatch](ctx, s.readers, `SELECT batch, lines FROM template_logs WHERE template_id = $1 AND batch > $2 ORDER BY batch LIMIT 16`, id, number)
}

// Wants returns those of some templates' ids that have not failed, and those of some uploads that builds wait for.
func (s *Store) Wants(ctx context.Context, templates, uploads []string) (map[string]bool, error) {
	found, err := queryTexts(ctx, s.readers, `SELECT id FROM templates WHERE id IN (SELECT value FROM json_each($1)) AND status <> $3
		UNION SELECT context FROM templates WHERE context IN (SELECT value FROM json_each($2)) AND status NOT IN ($3, $4)`,
		asJSON{templates}, asJSON{uploads}, api.TemplateFailed, api.TemplateReady)
	return setOf(found), err
}

// Unbuilt returns the templates that are pending or building, oldest first.
func (s *Store) Unbuilt(ctx context.Context) ([]*Template, error) {
	return queryAll[Template](ctx, s.readers, selectTemplates+`status NOT IN ($1, $2) ORDER BY id`, api.TemplateFailed, api.TemplateReady)
}
