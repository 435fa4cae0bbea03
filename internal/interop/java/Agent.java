package interop;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;
import javassist.ClassPool;
import javassist.CtClass;

/** Runs first in every JVM of the harness: ties its life to its parent's, and its listeners to loopback. */
public final class Agent implements ClassFileTransformer {
    // RocketMQ has no setting for the address of a 4.9 listener, the replication port or the gRPC port, nor for
    // advertising another port than it listens on. So the one method that all of them bind through is changed.
    private static final String REBIND = """
        {
            int port = $1 == null ? 0 : ((java.net.InetSocketAddress) $1).getPort();
            $1 = new java.net.InetSocketAddress(System.getProperty("interop.bind.host", "127.0.0.1"),
                Integer.getInteger("interop.bind.port." + port, port).intValue());
        }""";

    public static void premain(String args, Instrumentation jvm) {
        jvm.addTransformer(new Agent());
        if (Boolean.getBoolean("interop.driver")) {
            return; // Driver reads the input, and halts at its end.
        }
        Thread watch = new Thread(() -> {
            try {
                System.in.transferTo(OutputStream.nullOutputStream());
            } catch (IOException e) {
                e.printStackTrace();
            }
            Runtime.getRuntime().halt(1);
        }, "parent-watch");
        watch.setDaemon(true);
        watch.start();
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] code) {
        if (!"sun/nio/ch/ServerSocketChannelImpl".equals(name)) {
            return null;
        }
        try {
            CtClass channel = ClassPool.getDefault().makeClass(new ByteArrayInputStream(code));
            channel.getMethod("bind", "(Ljava/net/SocketAddress;I)Ljava/nio/channels/ServerSocketChannel;").insertBefore(REBIND);
            return channel.toBytecode();
        } catch (Throwable e) {
            // The JVM would ignore an exception, and listen on every interface.
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        }
    }
}
