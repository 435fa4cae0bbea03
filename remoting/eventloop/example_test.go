package eventloop_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/rocketmq/rocketmq/remoting"
	"github.com/rocketmq/rocketmq/remoting/eventloop"
)

func Example() {
	shout := func(c *remoting.Conn, req *remoting.Command) {
		if err := c.Reply(req, &remoting.Command{Remark: strings.ToUpper(req.Remark)}); err != nil {
			log.Print(err)
		}
	}
	server, err := eventloop.Listen("127.0.0.1:0", remoting.Options{Handler: shout}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	transport := eventloop.New()
	defer transport.Close()

	ctx := context.Background()
	conn, err := remoting.Dial(ctx, server.Addr().String(), remoting.Options{Transport: transport})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	resp, err := conn.Call(ctx, &remoting.Command{Code: 1, Remark: "hello"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resp.Remark)
	// Output: HELLO
}
