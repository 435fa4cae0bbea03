package producer

import "github.com/rocketmq/rocketmq"

// Health returns nil if the producer can probably send. It makes no request, so a readiness probe may call it often.
//
// It returns rocketmq.ErrClosed once Close has begun. While a topic in use has no reachable and writable broker, it
// returns an error that wraps the cause. Refused sends alone do not make the producer unhealthy. A topic is in use if
// it is in Options.Topics, or was sent to in the last 5 minutes. The producer keeps dialling a lost broker in the
// background, so it becomes healthy again without a send.
//
// While the name servers are down, the producer goes on with the routes that it has, and stays healthy. It cannot do that
// for a topic in Options.Topics whose route it has never had.
func (p *Producer) Health() error {
	if p.sends.isClosed() {
		return rocketmq.ErrClosed
	}
	return p.cluster.SendHealth()
}
