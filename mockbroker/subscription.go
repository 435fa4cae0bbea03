package mockbroker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/sql92"
	"github.com/rocketmq/rocketmq/mockbroker/internal/store"
	"github.com/rocketmq/rocketmq/remoting"
)

// A subscription has its SQL compiled, if it has any and it compiles.
type subscription struct {
	protocol.Subscription
	sql *sql92.Expr
}

// filter makes sel take only the messages that match.
func (sub *subscription) filter(sel *store.Selection) {
	switch {
	case sub.sql != nil:
		sel.Record = func(rec *protocol.Record) bool {
			return sub.sql.Match(func(name string) (string, bool) {
				value := store.Property(rec, name)
				return value, value != ""
			})
		}
	case isTagType(sub.Type) && sub.Expression != "*":
		sel.Tag = func(hash int32) bool { return slices.Contains(sub.Codes, protocol.TagCode(hash)) }
	}
}

func isTagType(kind string) bool { return kind == "" || kind == protocol.ExpressionTag }

func sqlDisabled(kind string) *remoting.Command {
	return refuse(protocol.SystemError, "The broker does not support consumer to filter message by %s", kind)
}

func unparsedSubscription() *remoting.Command {
	return refuse(protocol.SubscriptionParseFailed, "parse the consumer's subscription failed")
}

func (v Version) compile(sub protocol.Subscription) (_ *subscription, err error) {
	compiled := &subscription{Subscription: sub}
	if !isTagType(sub.Type) {
		compiled.sql, err = sql92.Compile(sub.Expression, v == V5)
	}
	return compiled, err
}

func (b *broker) carriedSubscription(kind, expression string) (*subscription, *remoting.Command) {
	sub := protocol.Subscription{Type: kind, Expression: expression}
	if isTagType(sub.Type) {
		sub.Expression = cmp.Or(sub.Expression, "*")
		for _, tag := range protocol.SplitTags(sub.Expression) {
			sub.Codes = append(sub.Codes, protocol.TagCode(protocol.JavaHash(tag)))
		}
	}
	if sub.Expression == "" || isTagType(sub.Type) && sub.Expression == "||" {
		return nil, unparsedSubscription()
	}
	compiled, _ := b.Version.compile(sub) // SQL that does not compile filters nothing
	return compiled, nil
}

func (b *broker) registeredSubscription(h *protocol.PullRequest, config protocol.GroupConfig) (*subscription, *remoting.Command) {
	g := b.consumers[h.Group]
	if g == nil {
		return nil, refuse(protocol.SubscriptionNotExist, "the consumer's group info not exist%s", b.Version.faq())
	}
	switch sub := g.subscriptions[h.Topic]; {
	case !config.Broadcast && g.last.Model == protocol.Broadcasting:
		return nil, b.Version.forbidden("4", "the consumer group[%s] can not consume by broadcast way", h.Group)
	case b.isForbidden(h.Group, h.Topic):
		return nil, b.Version.forbidden("5", "%s", fmt.Sprintf("the consumer group[%s] is forbidden for topic[%s]", h.Group, h.Topic))
	case sub == nil:
		return nil, refuse(protocol.SubscriptionNotExist, "the consumer's subscription not exist%s", b.Version.faq())
	case sub.Version < h.SubVersion:
		return nil, refuse(protocol.SubscriptionNotLatest, "the consumer's subscription not latest")
	case !isTagType(sub.Type) && sub.sql == nil:
		return nil, refuse(protocol.FilterDataNotExist, "The broker's consumer filter data is not exist!Your expression may be wrong!")
	default:
		return sub, nil
	}
}

func (b *broker) checkClientConfig(_ *request, check *protocol.CheckClientConfig) *remoting.Command {
	if !isTagType(check.Subscription.Type) && b.DisableSQL {
		return sqlDisabled(check.Subscription.Type)
	}
	if _, err := b.Version.compile(check.Subscription); err != nil {
		return refuse(protocol.SubscriptionParseFailed, "%v", err)
	}
	return success()
}
