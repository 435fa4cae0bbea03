package interop;

import java.io.ByteArrayOutputStream;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/**
 * Runs mqadmin's main method and returns what it printed. It takes over the JVM's standard streams and reads the name
 * servers from a system property, so it needs a JVM of its own and one call at a time.
 */
public final class MQAdmin implements Command {
    public String[] args;

    public Object run() throws InterruptedException {
        if (System.getProperty("rocketmq.namesrv.addr") == null) {
            throw new IllegalStateException("without a name server, mqadmin would ask a public host for one");
        }
        Thread main = new Thread(() -> MQAdminStartup.main(args));
        ByteArrayOutputStream printed = new ByteArrayOutputStream();
        PrintStream out = System.out;
        PrintStream err = System.err;
        // Other threads write only logs, some of them for an earlier command.
        PrintStream capture = new PrintStream(new OutputStream() {
            public void write(int b) {
                if (Thread.currentThread() == main) {
                    printed.write(b);
                } else {
                    err.write(b);
                }
            }
        }, true, StandardCharsets.UTF_8);
        System.setOut(capture);
        System.setErr(capture);
        try {
            main.start();
            while (main.isAlive()) {
                main.join(20);
                hurryShutdown(main);
            }
        } finally {
            System.setOut(out);
            System.setErr(err);
        }
        return printed.toString(StandardCharsets.UTF_8);
    }

    /** When a 5.x client shuts down, it waits for a thread that notices this only every 3 s. */
    private static void hurryShutdown(Thread main) {
        boolean waiting = Arrays.stream(main.getStackTrace()).anyMatch(frame -> frame.getClassName().endsWith(".ServiceThread"));
        if (waiting) {
            Thread.getAllStackTraces().keySet().stream().filter(t -> t.getName().equals("NettyEventExecutor")).forEach(Thread::interrupt);
        }
    }
}
