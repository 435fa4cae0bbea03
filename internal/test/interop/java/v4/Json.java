package interop;

import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.parser.Feature;
import com.alibaba.fastjson.parser.ParserConfig;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.nio.charset.StandardCharsets;

/** JSON through fastjson 1, which 4.9 ships. */
final class Json {
    private static final ParserConfig PARSER = new ParserConfig();

    static {
        PARSER.setAsmEnable(false);
    }

    /** Reads what Go wrote. */
    static <T> T read(String text, Class<T> type) {
        return JSON.parseObject(text, type, PARSER, Feature.DisableSpecialKeyDetect);
    }

    /** Writes what Go can read. toJSONBytes would take more memory. */
    static byte[] write(Object value) {
        return JSON.toJSONString(value, SerializerFeature.DisableCircularReferenceDetect).getBytes(StandardCharsets.UTF_8);
    }

    /** Reads a body as RocketMQ does. */
    static Object parse(String text) {
        return JSON.parse(text);
    }
}
