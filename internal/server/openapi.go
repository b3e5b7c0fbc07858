//go:build linux

package server

import (
	"path"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

// section registers routes that the reference shows together, in that order.
func (s *server) section(name string, register ...func()) {
	described, first := s.api.OpenAPI(), len(s.operations)
	described.Tags = append(described.Tags, &huma.Tag{Name: name})
	for _, routes := range register {
		routes()
	}
	for _, op := range s.operations[first:] {
		op.Tags = []string{name}
	}
}

// describeAnswers says what huma cannot tell from the types of answers: that no list is null, and
// that a later version may add fields. A schema that requests use is left alone, since it validates them.
func (s *server) describeAnswers() {
	registry := s.api.OpenAPI().Components.Schemas
	inRequests := map[*huma.Schema]bool{}
	var mark func(*huma.Schema)
	mark = func(schema *huma.Schema) {
		if schema == nil || inRequests[schema] {
			return
		}
		if inRequests[schema] = true; schema.Ref != "" {
			mark(registry.Map()[path.Base(schema.Ref)])
		}
		mark(schema.Items)
		for _, property := range schema.Properties {
			mark(property)
		}
	}
	for _, op := range s.operations {
		if op.RequestBody != nil && op.RequestBody.Content[typeJSON] != nil {
			mark(op.RequestBody.Content[typeJSON].Schema)
		}
	}
	for name, schema := range registry.Map() {
		if inRequests[schema] {
			continue
		}
		schema.AdditionalProperties = nil
		for _, property := range schema.Properties {
			if values, ok := property.AdditionalProperties.(*huma.Schema); ok {
				property = values
			}
			property.Nullable = property.Nullable && property.Type != huma.TypeArray
		}
		for _, field := range reflect.VisibleFields(registry.TypeFromRef("#/components/schemas/" + name)) {
			describeField(schema, field)
		}
	}
}

// describeField gives a field the values of its type, and lets a pointer to an object be null.
func describeField(object *huma.Schema, field reflect.StructField) {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	property := object.Properties[name]
	switch {
	case property == nil:
	case field.Type == reflect.TypeFor[api.Status]():
		property.Enum = anys(api.Statuses())
	case field.Type == reflect.TypeFor[api.Reason]():
		property.Enum = anys(api.Reasons())
	case field.Type.Kind() == reflect.Pointer && property.Ref != "" && options == "":
		object.Properties[name] = &huma.Schema{Description: property.Description, AnyOf: []*huma.Schema{{Ref: property.Ref}, {Type: "null"}}}
	}
}

func anys[T any](values []T) (all []any) {
	for _, value := range values {
		all = append(all, value)
	}
	return all
}

// described returns the OpenAPI description of a body that holds T.
func described[T any](s *server) *huma.MediaType {
	return &huma.MediaType{Schema: s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}
}

// binary returns the OpenAPI description of a body of raw bytes.
func binary(contentType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: &huma.Schema{Type: "string", Format: "binary"}}}
}

// textual is binary for a body of text.
func textual(contentType string) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{contentType: {Schema: &huma.Schema{Type: "string"}}}
}

func withBody(op huma.Operation, contentType string) huma.Operation {
	op.RequestBody = &huma.RequestBody{Content: binary(contentType)}
	return op
}

func jsonOf[T any](s *server) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{typeJSON: described[api.Envelope[T]](s)}
}
