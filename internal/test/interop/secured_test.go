package interop

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/cluster"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/operating"
	"github.com/rocketmq/rocketmq/internal/test/suite/popping"
	"github.com/rocketmq/rocketmq/internal/test/suite/scripts"
	"github.com/rocketmq/rocketmq/internal/test/testenv"
	"github.com/rocketmq/rocketmq/remoting"
)

// One cluster a line has all that the shared ones lack: access control, TLS with client certificates, and IPv6.
func TestASecuredCluster(t *testing.T) {
	ForEachLine(t, func(t *testing.T, line Line) {
		if line == V5 {
			NeedsRelease(t, "5.3.3", "users and access rules that a request can create")
		}
		id := operating.NewIdentity(t)
		opts := Options{Line: line, IPv6: true, TLS: id.TLS, Files: map[string]string{"cert.pem": id.CertPEM, "key.pem": id.KeyPEM}}
		for _, setting := range []string{
			"enable=true", "server.mode=enforcing", "test.mode.enable=false", "server.need.client.auth=require", "server.authClient=true",
			"server.certPath=conf/cert.pem", "server.keyPath=conf/key.pem", "server.trustCertPath=conf/cert.pem",
			"client.certPath=conf/cert.pem", "client.keyPath=conf/key.pem",
		} {
			opts.JVMFlags = append(opts.JVMFlags, "-Dtls."+setting)
		}
		if line == V4 {
			opts.BrokerProperties, opts.Files["plain_acl.yml"] = map[string]string{"aclEnable": "true"}, plainACL()
		} else {
			opts.BrokerProperties = authProperties()
		}
		h, _ := Private(t, opts)
		h = operating.Secured(h, id)
		if line == V5 {
			createUsers(t, h)
		}
		operating.IPv6(t, h, netip.MustParseAddrPort(h.Brokers[0].Addr))
		operating.Security(t, h)
		t.Run("CommandScripts", func(t *testing.T) {
			t.Parallel()
			scripts.Run(t, scripts.Shared(h, &id))
		})
		if line == V5 {
			h.Run(t, map[string]harness.Body{"PopNeedsOnlyTwoRights": popping.WithTwoRights})
		}
	})
}

func plainACL() string {
	account := func(c rocketmq.Credentials, rights string) string {
		return fmt.Sprintf("- {accessKey: %s, secretKey: %s, %s}\n", c.AccessKey, c.SecretKey, rights)
	}
	return "accounts:\n" + account(operating.Root, "admin: true") +
		account(operating.App, "defaultTopicPerm: PUB|SUB, defaultGroupPerm: SUB") +
		account(operating.Narrow, fmt.Sprintf("defaultTopicPerm: DENY, defaultGroupPerm: DENY, topicPerms: [%s=PUB|SUB], groupPerms: [%s=SUB]",
			operating.NarrowTopic, operating.NarrowGroup))
}

func authProperties() map[string]string {
	return map[string]string{
		"authenticationEnabled":          "true",
		"authorizationEnabled":           "true",
		"authenticationMetadataProvider": "org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadataProvider":  "org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider",
		"initAuthenticationUser":         fmt.Sprintf(`{"username":%q,"password":%q}`, operating.Root.AccessKey, operating.Root.SecretKey),
	}
}

func createUsers(t *testing.T, h *harness.Harness) {
	const createUser, createACL = 3001, 3006
	ctx := testenv.Context(t)
	root, err := cluster.New(h.Operator, cluster.Options{})
	require.NoError(t, err)
	defer root.Close(ctx)
	call := func(code int32, field, value, body string) {
		_, err := root.Call(ctx, h.Brokers[0].Addr, &remoting.Command{Code: code, Fields: remoting.Fields{{Key: field, Value: value}}, Body: []byte(body)})
		require.NoError(t, err)
	}
	for user, may := range map[rocketmq.Credentials]struct{ topic, actions, group string }{
		operating.App: {"*", `"Pub","Sub","Get"`, "*"}, operating.Narrow: {operating.NarrowTopic, `"Pub","Sub"`, operating.NarrowGroup},
		popping.TwoRights(): {popping.TwoRightsTopic, `"Sub"`, popping.TwoRightsGroup},
	} {
		call(createUser, "username", user.AccessKey, fmt.Sprintf(`{"username":%q,"password":%q,"userType":"Normal"}`, user.AccessKey, user.SecretKey))
		call(createACL, "subject", "User:"+user.AccessKey, fmt.Sprintf(`{"subject":"User:%s","policies":[{"entries":[
			{"resource":"Topic:%s","actions":[%s],"decision":"Allow"},
			{"resource":"Group:%s","actions":["Sub"],"decision":"Allow"}]}]}`, user.AccessKey, may.topic, may.actions, may.group))
	}
}
