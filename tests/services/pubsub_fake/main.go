// Serves pstest, Google's fake of Pub/Sub, as the emulator does: gRPC and REST on one loopback
// port. It prints its address, and runs until its standard input closes.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// forbid stands for a project in which the caller may not create subscriptions.
type forbid struct{}

func (forbid) React(request any) (handled bool, response any, err error) {
	if strings.HasPrefix(request.(*pb.Subscription).Name, "projects/forbidden/") {
		return true, nil, status.Error(codes.PermissionDenied, "User not authorized to perform this action.")
	}
	return false, nil, nil
}

func main() {
	fake := pstest.NewServerWithAddress("127.0.0.1:0",
		pstest.ServerReactorOption{FuncName: "CreateSubscription", Reactor: forbid{}})
	// This closes pstest's own port, which speaks only gRPC. Its GServer goes on working.
	// pstest would log that its server has stopped.
	log.SetOutput(io.Discard)
	fake.Close()

	rpc := grpc.NewServer(grpc.MaxRecvMsgSize(10 << 20))
	pb.RegisterPublisherServer(rpc, &fake.GServer)
	pb.RegisterSubscriberServer(rpc, &fake.GServer)

	routes := restRoutes(fake)
	routes.Handle("POST /google.pubsub.v1.Publisher/", rpc)
	routes.Handle("POST /google.pubsub.v1.Subscriber/", rpc)

	server := http.Server{Handler: routes, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr())
	go func() { panic(server.Serve(listener)) }()
	io.Copy(io.Discard, os.Stdin)
}
