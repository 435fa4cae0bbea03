package interop;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.filter.SqlFilter;
import org.apache.rocketmq.filter.expression.EvaluationContext;
import org.apache.rocketmq.filter.expression.Expression;
import org.apache.rocketmq.filter.expression.MQFilterException;

/** Judges messages as a broker's filter does. For each expression it returns "refused", or a 1 or 0 for each message. */
public final class SqlVerdicts implements Command {
    public List<String> expressions;
    public List<Map<String, String>> messages;

    private record Properties(Map<String, Object> keyValues) implements EvaluationContext {
        public Object get(String name) {
            return keyValues.get(name);
        }
    }

    public Object run() {
        List<String> verdicts = new ArrayList<>();
        for (String text : expressions) {
            try {
                Expression filter = new SqlFilter().compile(text);
                StringBuilder passes = new StringBuilder();
                messages.forEach(message -> passes.append(passes(filter, message) ? '1' : '0'));
                verdicts.add(passes.toString());
            } catch (MQFilterException e) {
                verdicts.add("refused");
            }
        }
        return verdicts;
    }

    private static boolean passes(Expression filter, Map<String, String> message) {
        try {
            return Boolean.TRUE.equals(filter.evaluate(new Properties(new HashMap<>(message))));
        } catch (Exception e) {
            return false;
        }
    }
}
