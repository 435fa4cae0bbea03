// Package antshost stands for a user's package whose init gives a task to the default pool of ants. It imports so
// little that Go initializes it before gnet.
package antshost

import (
	"os"
	"time"

	"github.com/panjf2000/ants/v2"
)

// TaskVariable is the environment variable that says how long the task runs. Without it there is no task.
const TaskVariable = "ANTSHOST_TASK"

func init() {
	length, err := time.ParseDuration(os.Getenv(TaskVariable))
	if err != nil {
		return
	}
	if err := ants.Submit(func() { time.Sleep(length) }); err != nil {
		panic(err)
	}
}
