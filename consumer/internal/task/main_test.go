package task

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

func TestMain(m *testing.M) { testrun.Main(m) }
