package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var httpStatus = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.AlreadyExists:      http.StatusConflict,
	codes.Unimplemented:      http.StatusNotImplemented,
}

// restRoutes has the part of Pub/Sub's REST API that the tests need, and /acknowledged.
func restRoutes(fake *pstest.Server) *http.ServeMux {
	const (
		topic         = "/v1/projects/{project}/topics/{name}"
		subscriptions = "/v1/projects/{project}/subscriptions"
		subscription  = subscriptions + "/{name}"
	)
	server, routes := &fake.GServer, http.NewServeMux()
	routes.Handle("PUT "+topic, method(server.CreateTopic, "name"))
	routes.Handle("GET "+topic, method(server.GetTopic, "topic"))
	routes.Handle("POST "+topic, verbs{"publish": method(server.Publish, "topic")})
	routes.Handle("GET "+subscriptions, method(server.ListSubscriptions, "project"))
	routes.Handle("PUT "+subscription, method(server.CreateSubscription, "name"))
	routes.Handle("GET "+subscription, method(server.GetSubscription, "subscription"))
	routes.Handle("DELETE "+subscription, method(server.DeleteSubscription, "subscription"))
	routes.Handle("POST "+subscription, verbs{
		"pull":        method(server.Pull, "subscription"),
		"acknowledge": method(server.Acknowledge, "subscription"),
	})
	routes.HandleFunc("GET /acknowledged", func(w http.ResponseWriter, r *http.Request) {
		topic, data := r.URL.Query().Get("topic"), [][]byte{}
		for _, message := range fake.Messages() {
			if message.Acks > 0 && (topic == "" || topic == message.Topic) {
				data = append(data, append([]byte{}, message.Data...))
			}
		}
		reply(w, http.StatusOK, data)
	})
	routes.HandleFunc("/", unimplemented)
	return routes
}

// verbs chooses a handler by what follows the colon in the path.
type verbs map[string]http.Handler

func (handlers verbs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, verb, _ := strings.Cut(r.PathValue("name"), ":")
	if handler, found := handlers[verb]; found {
		handler.ServeHTTP(w, r)
	} else {
		unimplemented(w, r)
	}
}

// method serves one call. The body is its request, and the path's resource goes into `field`.
func method[Request, Response proto.Message](
	call func(context.Context, Request) (Response, error), field protoreflect.Name,
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var none Request
		request := none.ProtoReflect().New()
		body, err := io.ReadAll(r.Body)
		if err == nil && len(body) > 0 {
			err = protojson.Unmarshal(body, request.Interface())
		}
		if err != nil {
			fail(w, status.Error(codes.InvalidArgument, err.Error()))
			return
		}
		request.Set(request.Descriptor().Fields().ByName(field), protoreflect.ValueOfString(resource(r)))

		response, err := call(r.Context(), request.Interface().(Request))
		if err == nil {
			numbers := strings.Contains(r.URL.Query().Get("$alt"), "enum-encoding=int")
			body, err = protojson.MarshalOptions{UseEnumNumbers: numbers}.Marshal(response)
		}
		if err != nil {
			fail(w, err)
			return
		}
		reply(w, http.StatusOK, json.RawMessage(body))
	}
}

func resource(r *http.Request) string {
	if r.PathValue("name") == "" {
		// pstest lists by prefix: without the slash, "a" would take in the project "ab".
		return "projects/" + r.PathValue("project") + "/"
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), ":")
	return name
}

func unimplemented(w http.ResponseWriter, r *http.Request) {
	fail(w, status.Errorf(codes.Unimplemented, "the fake has no %s %s", r.Method, r.URL.Path))
}

func fail(w http.ResponseWriter, err error) {
	cause := status.Convert(err)
	number, found := httpStatus[cause.Code()]
	if !found {
		number = http.StatusInternalServerError
	}
	reply(w, number, map[string]any{"error": map[string]any{
		"code":    number,
		"message": cause.Message(),
		"status":  code.Code(cause.Code()).String(),
	}})
}

func reply(w http.ResponseWriter, number int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(number)
	json.NewEncoder(w).Encode(body)
}
