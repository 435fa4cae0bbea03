package remoting_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rocketmq/rocketmq/remoting"
)

// BenchmarkCall echoes bodies over loopback. Both ends use the same medium, and both count in the figures.
func BenchmarkCall(b *testing.B) {
	for _, m := range []medium{overNet, overLoop, overTLS} {
		for _, load := range []struct{ callers, size int }{{1, 1 << 10}, {64, 1 << 10}, {1024, 1 << 10}, {1, 4 << 20}} {
			b.Run(fmt.Sprintf("%s/callers=%d/bytes=%d", m, load.callers, load.size), func(b *testing.B) {
				c, _ := m.pair(b, echo)
				req := &remoting.Command{Code: 310, Fields: remoting.Fields{{Key: "b", Value: "orders"}}, Body: make([]byte, load.size)}
				b.ReportAllocs()
				b.SetBytes(int64(load.size))
				b.ResetTimer()
				var made atomic.Int64
				var callers sync.WaitGroup
				for range load.callers {
					callers.Go(func() {
						for made.Add(1) <= int64(b.N) {
							if _, err := c.Call(context.Background(), req); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				callers.Wait()
			})
		}
	}
}
