package interop;

/** One call from Go. Driver finds the class by name and fills its public fields from the call's arguments. */
public interface Command {
    /** Returns the result, which is sent as JSON, or null. Calls run at the same time. */
    Object run() throws Exception;
}
