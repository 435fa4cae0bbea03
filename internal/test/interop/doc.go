// Package interop tests the library against real Apache RocketMQ and beside its other clients.
// It is a module of its own, so that users never download its dependencies.
//
//	go test -C internal/test/interop -timeout 30m ./...          every test, on both lines
//	go test -C internal/test/interop -run 'TestName/4.9' .       one test on one line
//	go run -C internal/test/interop ./cmd/realbroker -version 4  a broker to work against by hand
//	go run -C internal/test/interop ./cmd/bench -version 4       the benchmark, on an otherwise idle machine
//	go run -C internal/test/interop ./cmd/record                 new recordings for internal/protocol/testdata
//
// # What it needs
//
// A JDK, 17 or later, and Maven. The first run resolves the releases that [Line.Release] pins and keeps them in
// rocketmq-go-interop under [os.UserCacheDir], which is safe to delete while nothing runs. With ROCKETMQ_HOME set, the
// jars of that installation's line come from there. A 5.x broker refuses to write on a disk over 90% full.
//
// The tests of the Python client need Python 3 with pip, on x86-64. They install PyPI's rocketmq into the same cache.
//
// Every server listens on loopback only, keeps its data in a temporary folder, and halts when its parent ends.
//
// # Writing a test
//
// All tests are in this one package. Most call t.Parallel and use [OnBothLines], which hands them a harness on the
// line's shared cluster, and keep out of each other's way with new topic and group names:
//
//	func TestJavaReadsWhatItSent(t *testing.T) {
//		t.Parallel()
//		OnBothLines(t, func(t *testing.T, h *harness.Harness) {
//			topic := h.NewTopic(2)
//			_, err := StartJavaProducer(h, JavaProducerOptions{}).Send(t.Context(), Sync, JavaMessage{Topic: topic, Body: []byte("hi")})
//			require.NoError(t, err)
//			require.Equal(t, "hi", string(JavaReadAll(h, topic, 1)[0].Body))
//		})
//	}
//
// A body that also runs on the mock lives in internal/test/suite and takes the same harness. A test that needs other
// settings, or that kills a server, starts its own cluster with [Private], and [Mock] puts the Java client on the
// mock. Commands use [Start] and [StartJava].
//
// A test that starts JVMs of its own, mqadmin included, does not call t.Parallel, though its two lines do. With more
// JVMs starting at once, Java's fixed timeouts run out.
//
// # POP and recall in Java
//
// Both need the 5.x line. Java's push consumer pops only if it asks the brokers for its mode ([JavaPushOptions.Pop]), and
// they say POP ([SetPopMode], or [Cluster.SetPopMode] in a command). [StartJavaPop] does both, on real brokers or on the mock:
//
//	h.UseNewTopic(2)
//	java := StartJavaPop(h, JavaPushOptions{JavaConsumerOptions: JavaSubscribe(h.Group, h.Topic), InvisibleTime: 5 * time.Second})
//	java.Await(t, len(h.Send(10)))
//
// Java hides a message that has failed for 10 s, and then for longer, whatever the broker's delay levels are.
//
// A [JavaMessage] with DeliverAt gets a [JavaResult] with a RecallHandle, and [JavaProducer.Recall] takes a handle.
// The tests' 5.x brokers have recallMessageEnable on.
//
// # Replicated clusters
//
// [Options.Kind] makes broker-a a controller-mode pair, a DLedger trio or an acting-master pair, and realbroker has the
// flags -controller, -dledger and -acting-master. [Cluster.Master] tells which server is the master, and
// [Cluster.ChangeMaster] makes a planned change. [Server.Kill] and [Server.Freeze] cause an unplanned one, and
// [Server.Start] and [Server.Thaw] bring the server back. [Cluster.SetWritable] and [Cluster.SetRoutesWritable] drain a broker.
//
// Such a cluster is slow to start, so the subtests of TestReplicated take turns on one of each kind. It also has a plain
// broker-b, and [Cluster.Heal] repairs it between them. To add one, in any test file:
//
//	func init() {
//		onReplicated("SendsGoOn", func(t *testing.T, h *harness.Harness, c *Cluster) {
//			h.UseNewTopic(2)
//			_, err := c.ChangeMaster(h.Ctx)
//			require.NoError(t, err)
//			h.Send(10)
//		}, Controller, DLedger)
//	}
//
// It then runs alone with -run TestReplicated/dledger/SendsGoOn.
//
// # Other releases
//
// With ROCKETMQ_5X_RELEASE=5.1.4, or another 5.x release that Maven has, every server of the 5.x line runs that release.
// The Java client and mqadmin stay at the pinned one.
//
// # Adding a Java command
//
// Add a file under java/ with a public class that implements Command, and a Go function that passes its name to [Call].
// java/ReadAll.java and [Java.ReadAll] are the model. Code for one line only goes under java/v4 or java/v5.
// The sources are compiled on first use, and again whenever they change.
package interop
