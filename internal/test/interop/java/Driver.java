package interop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Reads lines of "id class arguments", runs each as a Command, and prints a line of JSON for each answer or event. */
public final class Driver {
    private record Client(Object value, Runnable shutdown) {}

    private static final Map<Long, Client> CLIENTS = new ConcurrentHashMap<>();
    private static final PrintStream OUT = System.out;

    public static void main(String[] args) throws Exception {
        System.setOut(System.err);
        ExecutorService calls = Executors.newCachedThreadPool();
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line; (line = in.readLine()) != null; ) {
                String[] call = line.split(" ", 3);
                calls.execute(() -> answer(Long.parseLong(call[0]), call[1], call[2]));
            }
        } finally {
            Runtime.getRuntime().halt(0);
        }
    }

    private static void answer(long id, String name, String arguments) {
        try {
            Command command = Json.read(arguments, Class.forName("interop." + name).asSubclass(Command.class));
            emit(id, command.run());
        } catch (Throwable e) {
            StringWriter trace = new StringWriter();
            e.printStackTrace(new PrintWriter(trace));
            print(Map.of("id", id, "error", trace.toString()));
        }
    }

    /** Reports an event of the client with this handle. */
    static void emit(long handle, Object value) {
        print(value == null ? Map.of("id", handle) : Map.of("id", handle, "value", value));
    }

    private static void print(Map<String, Object> line) {
        byte[] text = Json.write(line);
        synchronized (OUT) {
            OUT.write(text, 0, text.length);
            OUT.println();
        }
    }

    /** Keeps a started client for later commands, until Close. */
    static void keep(long handle, Object client, Runnable shutdown) {
        CLIENTS.put(handle, new Client(client, shutdown));
    }

    static <T> T client(long handle, Class<T> type) {
        Client client = CLIENTS.get(handle);
        if (client == null) {
            throw new IllegalStateException("the client is closed");
        }
        return type.cast(client.value);
    }

    public static final class Close implements Command {
        public long handle;

        public Object run() {
            Client client = CLIENTS.remove(handle);
            if (client != null) {
                client.shutdown.run();
            }
            return null;
        }
    }
}
