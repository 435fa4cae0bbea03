package offsetstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/offsetstore"
)

// A file outside the home folder, such as on a container's volume. Pass it to the consumer as Offsets.
func ExampleOpenLocalFile() {
	volume, err := os.MkdirTemp("", "offsets")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(volume)

	file, err := offsetstore.OpenLocalFile(offsetstore.FileOptions{Dir: volume, ClientID: "dispatch-1", Group: "dispatch"})
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	ctx, q := context.Background(), rocketmq.Queue{Topic: "orders", Broker: "broker-a"}
	if err := file.Save(ctx, map[rocketmq.Queue]int64{q: 42}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(file.Load(ctx, q))
	// Output: 42 true <nil>
}
