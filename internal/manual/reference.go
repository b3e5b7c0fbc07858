package manual

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/dustin/go-humanize"

	"github.com/mayfly-vm/mayfly/api"
)

// reference is the API, as both templates show it.
type reference struct {
	Version  string
	Sections []section
	Errors   []failure
	Types    []object
}

type section struct {
	Name   string
	Routes []route
}

type route struct {
	ID, Method, Path, Summary, Description string
	Access                                 string
	Parameters                             []field
	// Body is a JSON body's fields, and RawBody any other's media type.
	Body               []field
	RawBody, BodyLimit string
	Answers            []answer
}

type answer struct {
	Status, Form string
	Type         kind
}

type failure struct {
	Status  int
	Reason  api.Reason
	Meaning string
}

type object struct {
	Name   string
	Fields []field
}

type field struct {
	Name, In, Notes string
	Type            kind
	Required        bool
}

// kind words a type, such as "list of " and the Object "Sandbox".
type kind struct{ Before, Object, After string }

// describer notes which objects have been named, since only those are listed.
type describer struct {
	registry huma.Registry
	named    []string
}

func describe(described *huma.OpenAPI, operations []*huma.Operation) reference {
	d, all := &describer{registry: described.Components.Schemas}, reference{Version: described.Info.Version}
	for _, tag := range described.Tags {
		s := section{Name: tag.Name}
		for _, op := range operations {
			if slices.Contains(op.Tags, tag.Name) {
				s.Routes = append(s.Routes, d.route(op))
			}
		}
		all.Sections = append(all.Sections, s)
	}
	for _, reason := range api.Reasons() {
		all.Errors = append(all.Errors, failure{reason.HTTPStatus(), reason, meanings[reason]})
	}
	slices.SortStableFunc(all.Errors, func(a, b failure) int { return a.Status - b.Status })
	d.named = append(d.named, "Failure")
	for i := 0; i < len(d.named); i++ { // it grows
		all.Types = append(all.Types, object{d.named[i], d.fields(d.named[i])})
	}
	slices.SortFunc(all.Types, func(a, b object) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (d *describer) route(op *huma.Operation) route {
	r := route{ID: op.OperationID, Method: op.Method, Path: op.Path, Summary: op.Summary, Description: op.Description, Access: accessNotes[fmt.Sprint(op.Extensions["x-access"])]}
	for _, p := range op.Parameters {
		r.Parameters = append(r.Parameters, field{Name: p.Name, In: p.In, Type: d.kind(p.Schema), Required: p.Required, Notes: notes(p.Schema)})
	}
	if op.RequestBody != nil {
		for media, content := range op.RequestBody.Content { // there is one
			if content.Schema.Ref == "" {
				r.RawBody = media
			} else {
				r.Body, r.BodyLimit = d.fields(path.Base(content.Schema.Ref)), fmt.Sprint(op.MaxBodyBytes>>20, " MiB")
			}
		}
	}
	for _, status := range slices.Sorted(maps.Keys(op.Responses)) {
		content := op.Responses[status].Content
		if status == "default" {
			continue
		}
		if len(content) == 0 {
			r.Answers = append(r.Answers, answer{Status: status, Form: op.Responses[status].Description})
		}
		for _, media := range slices.Sorted(maps.Keys(content)) {
			switch schema := content[media].Schema; {
			case schema.Ref == "":
				r.Answers = append(r.Answers, answer{Status: status, Form: media})
			case strings.HasSuffix(media, "ndjson"):
				r.Answers = append(r.Answers, answer{status, media + ", each line:", d.kind(schema)})
			default:
				r.Answers = append(r.Answers, answer{status, "data:", d.kind(d.registry.SchemaFromRef(schema.Ref).Properties["data"])})
			}
		}
	}
	return r
}

// fields are in the order of their Go struct, which puts the main ones first.
func (d *describer) fields(name string) (all []field) {
	schema := d.registry.Map()[name]
	for _, member := range reflect.VisibleFields(d.registry.TypeFromRef("#/components/schemas/" + name)) {
		key, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if property := schema.Properties[key]; property != nil && member.Tag.Get("hidden") == "" {
			all = append(all, field{Name: key, Type: d.kind(property), Required: slices.Contains(schema.Required, key), Notes: notes(property)})
		}
	}
	return all
}

func (d *describer) kind(s *huma.Schema) (k kind) {
	values, isMap := s.AdditionalProperties.(*huma.Schema)
	switch {
	case s.Ref != "":
		if k.Object = path.Base(s.Ref); !slices.Contains(d.named, k.Object) {
			d.named = append(d.named, k.Object)
		}
	case len(s.AnyOf) > 0:
		k = d.kind(s.AnyOf[0])
	case s.Items != nil:
		k = d.kind(s.Items)
		k.Before = "list of " + k.Before
	case isMap:
		k = d.kind(values)
		k.Before = "map of " + k.Before
	case s.Format == "date-time":
		k.Before = "time"
	case s.ContentEncoding != "":
		k.Before = s.ContentEncoding
	case s.Type == "":
		k.Before = "any"
	default:
		k.Before = s.Type
	}
	if len(s.AnyOf) > 0 || (s.Nullable && s.Items == nil) {
		k.After = " or null"
	}
	return k
}

// notes are a field's description and its constraints, as sentences.
func notes(s *huma.Schema) string {
	var parts []string
	if s.Description != "" {
		parts = append(parts, s.Description)
	}
	if len(s.Enum) > 0 {
		parts = append(parts, "One of: "+strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Enum), "[]"), " ", ", "))
	}
	if s.Minimum != nil && *s.Minimum > 0 {
		parts = append(parts, "At least "+humanize.Commaf(*s.Minimum))
	}
	if s.Maximum != nil {
		parts = append(parts, "At most "+humanize.Commaf(*s.Maximum))
	}
	if s.MaxLength != nil {
		parts = append(parts, fmt.Sprintf("At most %d characters", *s.MaxLength))
	}
	if s.Default != nil {
		parts = append(parts, fmt.Sprint(s.Default, " if absent"))
	}
	return strings.Join(parts, ". ")
}

// accessNotes are for the routes that take something other than any account's key.
var accessNotes = map[string]string{"public": "It needs no key.", "token": "The sandbox's token will do.", "operator": "It needs an operator's key."}
