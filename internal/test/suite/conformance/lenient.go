package conformance

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
)

// named puts the case's names in place of GROUP and TOPIC.
func (c *client) named(body string) string {
	return strings.NewReplacer("GROUP", c.h.Group, "TOPIC", c.h.Topic).Replace(body)
}

// joinWith sends a heartbeat of one consumer group, given all its JSON members but the name. It returns the broker's
// description of the group.
func joinWith(c *client, members string) reply {
	c.h.T.Helper()
	c.post(34, c.named(`{"clientID":"c","consumerDataSet":[{"groupName":"GROUP",`+members+`}]}`)).ok()
	return c.call(203, ofGroup(c)).ok()
}

// subscribeWith is joinWith for a push consumer with one subscription, given all its members but the topic.
func subscribeWith(c *client, members string) reply {
	c.h.T.Helper()
	return joinWith(c, `"consumeFromWhere":0,"consumeType":1,"messageModel":1,"subscriptionDataSet":[{"topic":"TOPIC",`+members+`}]`)
}

// groupSettings are a few of a group's settings.
type groupSettings struct {
	ConsumeEnable bool
	RetryMaxTimes int
}

// settingsAfter sends a group's settings, and returns what the broker made of them.
func settingsAfter(c *client, body string) groupSettings {
	c.h.T.Helper()
	c.post(200, c.named(body)).ok()
	var all struct{ SubscriptionGroupTable map[string]groupSettings }
	require.NoError(c.h.T, json.Unmarshal(c.call(201, nil).ok().Body, &all))
	require.Contains(c.h.T, all.SubscriptionGroupTable, c.h.Group)
	return all.SubscriptionGroupTable[c.h.Group]
}

// jsonCases show how much a broker's JSON reader forgives. A form that only one line takes is sent to that line only.
var jsonCases = cases{
	"the C++ client's heartbeat joins": func(c *client) {
		c.post(34, c.named(`{"clientID":"1@DEFAULT","consumerDataSet":[{"consumeFromWhere":0,"consumeType":1,"groupName":"GROUP",`+
			`"messageModel":1,"subscriptionDataSet":[{"subString":"*","subVersion":"1798368081","topic":"TOPIC"}]}]}`+"\n")).ok()
		c.call(203, ofGroup(c)).ok().holds(`"clientId":"1@DEFAULT"`, subscription(c.h.Topic, "TAG", "*", 1798368081, ""),
			`"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING"`)
		c.pull(registered(1798368081)).is(19)
		c.pull(registered(1798368082)).is(25)
	},
	"an enum may be its ordinal": func(c *client) {
		joinWith(c, `"consumeFromWhere":4,"consumeType":0,"messageModel":0`).
			holds(`"consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET","consumeType":"CONSUME_ACTIVELY","messageModel":"BROADCASTING"`)
		joinWith(c, `"consumeFromWhere":5,"consumeType":1,"messageModel":`+on(c, `1`, `"1"`)).
			holds(`"consumeFromWhere":"CONSUME_FROM_TIMESTAMP","consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING"`)
	},
	"an enum may have any letter case": func(c *client) {
		joinWith(c, `"consumeFromWhere":"consume_from_timestamp","consumeType":"Consume_Actively","messageModel":"BroadCasting"`).
			holds(`"consumeFromWhere":"CONSUME_FROM_TIMESTAMP","consumeType":"CONSUME_ACTIVELY","messageModel":"BROADCASTING"`)
	},
	"an enum may have an unknown name but no unknown ordinal": func(c *client) {
		joinWith(c, `"consumeFromWhere":"ELSEWHERE","consumeType":1,"messageModel":1`)
		for _, ordinal := range []string{"6", "-1", "true"} {
			c.post(34, c.named(`{"clientID":"c","consumerDataSet":[{"groupName":"GROUP","consumeFromWhere":`+ordinal+`}]}`)).is(1)
		}
	},
	"text may be a number or a boolean": func(c *client) {
		c.post(34, c.named(`{"clientID":42,"producerDataSet":[{"groupName":"GROUP"}]}`)).ok()
		c.call(204, fields{"producerGroup": c.h.Group}).ok().holds(`"clientId":"42"`)
		subscribeWith(c, `"subString":1.50,"tagsSet":[true]`).holds(`"subString":"1.50"`, `"tagsSet":["true"]`)
	},
	"the numbers of a list may be text": func(c *client) {
		subscribeWith(c, `"subString":"a","codeSet":["97"]`).holds(`"codeSet":[97]`)
	},
	"a list of one may be its element on 5.x": func(c *client) {
		subscribeWith(c, `"subString":"a","codeSet":`+on(c, `[97]`, `97`)).holds(`"codeSet":[97]`)
	},
	"a number has many forms": func(c *client) {
		forms := map[string]int{
			`"3"`: 3, `"+4"`: 4, `"005"`: 5, `"6.0"`: 6, `7.9`: 7, `1e2`: 100, `"1,000"`: 1000, `+8`: 8, `9L`: 9, `010`: 10, `true`: 1,
		}
		for form, want := range forms {
			require.Equal(c.h.T, want, settingsAfter(c, `{"groupName":"GROUP","retryMaxTimes":`+form+`}`).RetryMaxTimes, form)
		}
		for _, form := range []string{`"many"`, `" 1 "`, `[1,2]`} {
			c.post(200, c.named(`{"groupName":"GROUP","retryMaxTimes":`+form+`}`)).is(1)
		}
	},
	"a boolean has many forms": func(c *client) {
		forms := map[string]bool{
			`1`: true, `"1"`: true, `"true"`: true, `"TRUE"`: true, `"Y"`: true,
			`0`: false, `2`: false, `"0"`: false, `"false"`: false, `"FALSE"`: false, `"N"`: false,
		}
		for form, want := range forms {
			require.Equal(c.h.T, want, settingsAfter(c, `{"groupName":"GROUP","consumeEnable":`+form+`}`).ConsumeEnable, form)
		}
		c.post(200, c.named(`{"groupName":"GROUP","consumeEnable":"yes"}`)).is(1)
	},
	"a number or a boolean may be null or empty": func(c *client) {
		for _, form := range []string{`null`, `""`, `"null"`} {
			subscribeWith(c, fmt.Sprintf(`"subString":"*","subVersion":%s,"classFilterMode":%[1]s`, form)).holds(`"classFilterMode":false`)
		}
	},
	"a queue's id may be text": func(c *client) {
		body := c.named(`{"clientId":7,"consumerGroup":"GROUP","mqSet":[{"brokerName":"broker-a","queueId":"0","topic":"TOPIC"}]}`)
		c.post(41, body).ok().holds(c.mq(0))
		require.False(c.h.T, locks(c, "other"))
		require.True(c.h.T, locks(c, "7"))
		c.post(42, body).ok()
		require.True(c.h.T, locks(c, "other"))
	},
	"a filter check is read as leniently": func(c *client) {
		const check = `{"clientId":7,"group":"GROUP","subscriptionData":{"topic":"TOPIC","expressionType":"SQL92","subVersion":"1","subString":%q}}`
		c.post(46, c.named(fmt.Sprintf(check, "a > 1"))).ok()
		c.post(46, c.named(fmt.Sprintf(check, "a >"))).is(23)
	},
	"the syntax may be JavaScript's": func(c *client) {
		for i, body := range []string{
			`{'groupName':'GROUP','retryMaxTimes':%d}`,
			`{"groupName":"GROUP","retryMaxTimes":%d,}`,
			`{/* a comment */"groupName":"GROUP","retryMaxTimes":%d}`,
			`{"groupName":"GROUP","retry\x4daxTimes":%d}`,
			"{\"unknown\":\"two\nlines\",\"groupName\":\"GROUP\",\"retryMaxTimes\":%d}\x00",
		} {
			require.Equal(c.h.T, i, settingsAfter(c, fmt.Sprintf(body, i)).RetryMaxTimes, body)
		}
		c.post(200, c.named(`{"groupName":"GROUP"} and more`)).is(1)
	},
	"a key may be bare or in snake case on 4.9": func(c *client) {
		body := on(c, `{groupName:"GROUP","retry_max_times":3,"isConsumeEnable":false}`, `{"groupName":"GROUP","retryMaxTimes":3,"consumeEnable":false}`)
		require.Equal(c.h.T, groupSettings{RetryMaxTimes: 3}, settingsAfter(c, body))
	},
}

// booleanForms are values of a boolean header field, and what a server makes of each.
var booleanForms = map[string]bool{"true": true, "TRUE": true, "tRuE": true, "1": false, "t": false, "0": false, "FALSE": false, "yes": false}

// sendsOfABatch sends the body of a batch of two for each of booleanForms, and checks which were taken for batches.
func sendsOfABatch(c *client, send func(isBatch, body string) reply) {
	c.h.T.Helper()
	for form, isBatch := range booleanForms {
		ids := strings.Split(send(form, batch("a", "b")).ok().Fields.Get("msgId"), ",")
		require.Equal(c.h.T, isBatch, len(ids) == 2, form)
	}
}

var booleanCases = cases{
	"batch with long names": func(c *client) {
		sendsOfABatch(c, func(isBatch, body string) reply {
			return c.do(c.queue(fields{
				"producerGroup": c.h.Group, "defaultTopic": "TBW102", "defaultTopicQueueNums": "4", "sysFlag": "0",
				"bornTimestamp": text(c.born), "flag": "0", "properties": fields{"WAIT": "true"}.properties(), "batch": isBatch,
			}).request(10, body))
		})
	},
	"batch with short names": func(c *client) {
		sendsOfABatch(c, func(isBatch, body string) reply { return sendBatch(c, body, nil, fields{"m": isBatch}) })
	},
	"a topic's order, which 4.9 ignores": func(c *client) {
		for form, isOrdered := range booleanForms {
			c.configureTopic(fields{"order": form}).ok()
			c.call(21, nil).ok().holds(fmt.Sprintf(`"order":%t,"perm":6,"readQueueNums":2,"topicFilterType":"SINGLE_TAG","topicName":%q`,
				on(c, false, isOrdered), c.h.Topic))
		}
	},
	"a field that is true when it is absent": func(c *client) {
		c.fill(nil)
		for form, setZero := range booleanForms {
			found := c.call(14, c.groupQueue(fields{"setZeroIfNotFound": form})).Code == 0
			require.Equal(c.h.T, on(c, true, setZero), found, form)
		}
	},
}
