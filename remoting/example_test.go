package remoting_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func Example() {
	// A stand-in for a name server. Having no Handler, it supports no request.
	server, err := eventloop.Listen("127.0.0.1:0", remoting.Options{}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := remoting.Dial(ctx, server.Addr().String(), remoting.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	const getRoute = 105
	resp, err := conn.Call(ctx, &remoting.Command{Code: getRoute, Fields: remoting.Fields{{Key: "topic", Value: "orders"}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resp.Code, resp.Remark)
	// Output: 3 request type 105 not supported
}
