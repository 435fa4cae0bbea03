package interop;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.apache.rocketmq.common.compression.CompressorFactory;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.sysflag.MessageSysFlag;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/** Returns what RocketMQ's own decoders read from a frame. */
public final class DecodeFrame implements Command {
    private static final Set<Integer> SENDS = Set.of(310, 320), STORED = Set.of(11, 12, 33, 39, 361);

    public byte[] frame;
    public int requestCode;

    public Object run() throws Exception {
        RemotingCommand c = RemotingCommand.decode(ByteBuffer.wrap(frame, 4, frame.length - 4).slice());
        Map<String, Object> out = new LinkedHashMap<>();
        out.put("code", c.getCode());
        out.put("binary", c.getSerializeTypeCurrentRPC().name().equals("ROCKETMQ"));
        out.put("language", c.getLanguage().name());
        out.put("version", c.getVersion());
        out.put("opaque", c.getOpaque());
        out.put("response", c.isResponseType());
        out.put("oneway", c.isOnewayRPC());
        out.put("remark", c.getRemark());
        out.put("fields", c.getExtFields());
        byte[] body = c.getBody() == null ? new byte[0] : c.getBody();
        out.put("bodySha256", Received.sha256(body));
        if (body.length == 0) {
            return out;
        }
        if (STORED.contains(requestCode)) {
            out.put("stored", Received.all(MessageDecoder.decodes(ByteBuffer.wrap(body)), true));
        } else if (SENDS.contains(requestCode)) {
            out.put("sent", sent(c.getExtFields(), body).stream().map(m -> Map.of(
                "flag", m.getFlag(), "properties", m.getProperties(), "bodySha256", Received.sha256(m.getBody()))).toList());
        } else {
            out.put("json", standard(Json.parse(new String(body, StandardCharsets.UTF_8))));
        }
        return out;
    }

    private static List<Message> sent(Map<String, String> header, byte[] body) throws Exception {
        if (Boolean.parseBoolean(header.get("m"))) {
            return MessageDecoder.decodeMessages(ByteBuffer.wrap(body));
        }
        int sysFlag = Integer.parseInt(header.get("f"));
        Message m = new Message();
        m.setFlag(Integer.parseInt(header.get("h")));
        m.setBody((sysFlag & MessageSysFlag.COMPRESSED_FLAG) == 0
            ? body : CompressorFactory.getCompressor(MessageSysFlag.getCompressionType(sysFlag)).decompress(body));
        MessageAccessor.setProperties(m, MessageDecoder.string2messageProperties(header.get("i")));
        return List.of(m);
    }

    /** Turns keys that are numbers or objects into their JSON text. */
    private static Object standard(Object value) {
        if (value instanceof List<?> list) {
            return list.stream().map(DecodeFrame::standard).toList();
        }
        if (value instanceof Map<?, ?> map) {
            Map<String, Object> sorted = new TreeMap<>();
            for (Map.Entry<?, ?> e : map.entrySet()) {
                sorted.put(e.getKey() instanceof String s ? s : new String(Json.write(standard(e.getKey())), StandardCharsets.UTF_8), standard(e.getValue()));
            }
            return sorted;
        }
        return value;
    }
}
