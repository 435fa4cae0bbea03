package protocol

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestCodersAreBoundedOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for cores, want := range map[int]int{2: 2, 32: 4} {
		runtime.GOMAXPROCS(cores)
		synctest.Test(t, func(t *testing.T) {
			var pool packerPool
			var lent atomic.Int64
			done := make(chan struct{})
			for range 50 {
				go func() {
					w := pool.take(Zstd)
					lent.Add(1)
					<-done
					pool.put(w)
				}()
			}
			synctest.Wait()
			assert.EqualValues(t, want, lent.Load())

			close(done)
			synctest.Wait()
			assert.EqualValues(t, 50, lent.Load())
			assert.Len(t, pool.idle, want, "the others reused these")
		})
	}
}
