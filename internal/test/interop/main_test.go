package interop

import (
	"log"
	"os"
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

// Against real RocketMQ, the bulk tests always run at their full size.
func TestMain(m *testing.M) {
	if err := os.Setenv(testrun.FullSizeVariable, "1"); err != nil {
		log.Fatal(err)
	}
	os.Exit(Main(m))
}
