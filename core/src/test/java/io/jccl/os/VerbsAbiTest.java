package io.jccl.os;

import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.os.VerbsAbi.Field;
import io.jccl.os.VerbsAbi.Struct;
import io.jccl.testing.Commands;
import io.jccl.testing.Gcc;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Compiles a C program that prints the headers' value for everything that {@link VerbsAbi} assumes.
 */
class VerbsAbiTest {
  @Test
  void theHeadersAgree(@TempDir Path folder) throws Exception {
    StringBuilder source = new StringBuilder();
    for (String header :
        "errno poll stdio sys/eventfd sys/resource infiniband/verbs".split(" ", 0)) {
      source.append("#include <" + header + ".h>\n");
    }
    source.append("int main(void) {\n");
    List<String> expected = new ArrayList<>();
    assumptions()
        .forEach(
            (expression, value) -> {
              source.append("printf(\"%1$s = %%ld\\n\", (long)(%1$s));\n".formatted(expression));
              expected.add(expression + " = " + value);
            });
    Path program = folder.resolve("abi");
    Gcc.compile(source + "}\n", program);
    assertThat(Commands.run(List.of(program.toString())).lines()).isEqualTo(expected);
  }

  private static Map<String, Integer> assumptions() throws IllegalAccessException {
    Map<String, Integer> values = new LinkedHashMap<>();
    for (java.lang.reflect.Field constant : VerbsAbi.class.getDeclaredFields()) {
      values.put(constant.getName(), constant.getInt(null));
    }
    for (Struct struct : Struct.values()) {
      String size = "sizeof(struct " + struct.name().toLowerCase(Locale.ROOT) + ")";
      values.put(size + (struct.inArrays ? " == " : " <= ") + struct.bytes, 1);
    }
    for (Field field : Field.values()) {
      Object[] path = field.path.split("\\.", 2);
      values.put("offsetof(struct %s, %s)".formatted(path), field.offset);
      values.put("sizeof(((struct %s *)0)->%s)".formatted(path), field.bytes);
    }
    for (Ibv function : Ibv.values()) {
      values.put("sizeof(&" + function + ")", Long.BYTES);
    }
    return values;
  }
}
