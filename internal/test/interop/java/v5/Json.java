package interop;

import com.alibaba.fastjson2.JSON;
import com.alibaba.fastjson2.JSONReader;
import com.alibaba.fastjson2.JSONWriter;

/** JSON through fastjson 2, the only one that RocketMQ ships from 5.5.1 on. */
final class Json {
    /** Reads what Go wrote, whose names begin with a capital. */
    static <T> T read(String text, Class<T> type) {
        return JSON.parseObject(text, type, JSONReader.Feature.SupportSmartMatch,
            JSONReader.Feature.Base64StringAsByteArray, JSONReader.Feature.DisableReferenceDetect);
    }

    /** Writes what Go can read, which may pass fastjson's usual limit of 64 MiB. */
    static byte[] write(Object value) {
        return JSON.toJSONBytes(value, JSONWriter.Feature.WriteByteArrayAsBase64, JSONWriter.Feature.LargeObject);
    }

    /** Reads a body as RocketMQ does. */
    static Object parse(String text) {
        return JSON.parse(text);
    }
}
