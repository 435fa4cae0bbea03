package interop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/internal/test/harness"
	"github.com/rocketmq/rocketmq/internal/test/suite/conformance"
	"github.com/rocketmq/rocketmq/remoting"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	OnBothLines(t, func(t *testing.T, h *harness.Harness) { t.Log(conformance.Run(t, h).Cases, "cases") })
}

// The two sets of cases share a cluster, because starting one costs more than either.
func TestConformanceOfAReplicaAndOfOperations(t *testing.T) {
	ForEachLine(t, func(t *testing.T, line Line) {
		h, servers := Private(t, Options{Line: line, Replica: true})
		t.Log(conformance.RunReplica(t, h, servers.Replica.Addr).Cases, "cases")
		t.Log(conformance.RunOperations(t, h).Cases, "cases")
	})
}

func TestConformanceOfAccessControl(t *testing.T) {
	actions := map[string]string{conformance.Publisher: "Pub", conformance.Subscriber: "Sub", conformance.Inspector: "Get"}
	admin := rocketmq.Credentials{AccessKey: conformance.Admin, SecretKey: conformance.Secret}
	acl := fmt.Sprintf("accounts:\n- {accessKey: %s, secretKey: %s, admin: true}\n", admin.AccessKey, admin.SecretKey)
	for key, action := range actions {
		acl += fmt.Sprintf("- {accessKey: %s, secretKey: %s, defaultTopicPerm: DENY, defaultGroupPerm: DENY, topicPerms: [%s], groupPerms: [%[3]s]}\n",
			key, conformance.Secret, conformance.Granted+"="+strings.Replace(strings.ToUpper(action), "GET", "DENY", 1))
	}
	const auth = "org.apache.rocketmq.auth."

	ForEachLine(t, func(t *testing.T, line Line) {
		opts := Options{Line: line, BrokerProperties: map[string]string{"aclEnable": "true"}, Files: map[string]string{"plain_acl.yml": acl}}
		if line == V5 {
			opts = Options{Line: line, BrokerProperties: map[string]string{
				"authenticationEnabled": "true", "authenticationMetadataProvider": auth + "authentication.provider.LocalAuthenticationMetadataProvider",
				"authorizationEnabled": "true", "authorizationMetadataProvider": auth + "authorization.provider.LocalAuthorizationMetadataProvider",
				"initAuthenticationUser": fmt.Sprintf(`{"username":%q,"password":%q}`, admin.AccessKey, admin.SecretKey),
			}}
		}
		h, _ := Private(t, opts)
		ctx := h.Ctx
		if line == V5 {
			conn, err := remoting.Dial(ctx, h.Brokers[0].Addr, remoting.Options{})
			require.NoError(t, err)
			defer conn.Close()
			create := func(code int32, key, value, body string) {
				resp, err := conn.Call(ctx, protocol.Signed(&remoting.Command{Code: code, Fields: remoting.Fields{{Key: key, Value: value}}, Body: []byte(body)}, admin))
				require.NoError(t, err)
				require.Zero(t, resp.Code, resp.Remark)
			}
			const createUser, createACL = 3001, 3006
			for user, action := range actions {
				create(createUser, "username", user, fmt.Sprintf(`{"username":%q,"password":%q,"userType":"Normal"}`, user, conformance.Secret))
				create(createACL, "subject", "User:"+user, fmt.Sprintf(`{"subject":"User:%s","policies":[{"policyType":"Custom","entries":[`+
					`{"resource":"Topic:%s","actions":[%q],"decision":"Allow"},{"resource":"Group:%[2]s","actions":[%[3]q],"decision":"Allow"}]}]}`,
					user, conformance.Granted, action))
			}
		}
		t.Log(conformance.RunAccess(t, h).Cases, "cases")
	})
}
