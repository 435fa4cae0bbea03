package interop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStartJavaPopMakesJavaPop(t *testing.T) {
	t.Parallel()
	h := Shared(t, V5)
	h.UseNewTopic(2)
	consumer := StartJavaPop(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic), InvisibleTime: 5 * time.Second})
	popped, err := consumer.Popped(h.Ctx, h.Topic)
	require.NoError(t, err)
	require.NotEmpty(t, popped)
	assert.Equal(t, -1, popped[0].ID)
	for _, d := range consumer.Await(t, len(h.Send(10))) {
		assert.Contains(t, d.System["POP_CK"], " 5000 ", "the receipt holds the invisible time")
	}
}
