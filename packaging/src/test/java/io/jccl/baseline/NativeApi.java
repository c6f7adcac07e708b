package io.jccl.baseline;

import static io.jccl.packaging.Shell.ROOT;

import io.jccl.packaging.Shell;
import java.util.function.Function;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Lists the symbols of libnccl.so.2, and its header's prototypes, enumerators and fields. */
final class NativeApi {
  private static final Pattern PROTOTYPE = Pattern.compile("(?<=; )[\\w *]+nccl\\w+\\([^;]*\\)");
  private static final Pattern TYPE =
      Pattern.compile("typedef (?:enum|struct) \\{([^}]*)} (nccl\\w+);");

  private NativeApi() {}

  static Stream<String> all() {
    Shell shell = new Shell(ROOT);
    String symbols = shell.run("nm -D --defined-only -j nccl/target/libnccl.so.2");
    String header = shell.run("cc -E -P nccl/target/include/nccl.h").replaceAll("\\s+", " ");
    return Stream.of(
            symbols.lines().map(symbol -> "symbol " + symbol),
            PROTOTYPE.matcher(header).results().map(NativeApi::function),
            TYPE.matcher(header).results().flatMap(NativeApi::members))
        .flatMap(Function.identity());
  }

  /** Drops the parameter names, which are not part of the interface. */
  private static String function(MatchResult prototype) {
    return "function " + prototype.group().replaceAll("( |(?<=\\*))\\w+(?=[,)])", "");
  }

  /** A member's position gives its value or its offset. */
  private static Stream<String> members(MatchResult type) {
    String[] members = type.group(1).strip().split(" ?[,;] ?", 0);
    return IntStream.range(0, members.length)
        .mapToObj(i -> "type %s %02d %s".formatted(type.group(2), i, members[i]));
  }
}
