package io.jccl.cli.perf;

import java.math.BigDecimal;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Parses the values of flags. Enum constants are written in lower case. */
final class FlagConverters {
  private FlagConverters() {}

  /** Parses a size in bytes. It may be fractional, and may end in K, M or G for powers of 1024. */
  static final class SizeConverter implements ITypeConverter<Long> {
    private static final Pattern PATTERN =
        Pattern.compile("(?i)((?:\\d+\\.?\\d*|\\.\\d+)(?:E[+-]?\\d{1,2})?) ?(?:([KMG])(?:i?B)?)?");

    /** One petabyte. It exceeds any memory, and sums of such sizes still fit in a long. */
    private static final BigDecimal MAX_BYTES = BigDecimal.valueOf(1L << 50);

    @Override
    public Long convert(String text) {
      Matcher size = PATTERN.matcher(text);
      if (!size.matches()) {
        throw new TypeConversionException(
            "'" + text + "' is not a size; expected bytes, such as 512, 64K, 1.5M or 2G");
      }
      String unit = size.group(2);
      int power = unit == null ? 0 : 1 + "KMG".indexOf(unit.toUpperCase(Locale.ROOT));
      BigDecimal bytes =
          new BigDecimal(size.group(1)).multiply(BigDecimal.valueOf(1024).pow(power));
      if (bytes.compareTo(MAX_BYTES) > 0) {
        throw new TypeConversionException("'" + text + "' is too large; expected at most 1048576G");
      }
      return bytes.longValue();
    }
  }

  static final class RootConverter implements ITypeConverter<Integer> {
    @Override
    public Integer convert(String text) {
      if (!text.matches("all|-1|\\d{1,9}")) {
        throw new TypeConversionException(
            "'" + text + "' is not a root; expected a rank, -1 or all");
      }
      return text.equals("all") ? PerfOptions.ALL_ROOTS : Integer.parseInt(text);
    }
  }

  static final class CollectiveConverter implements ITypeConverter<PerfCollective> {
    @Override
    public PerfCollective convert(String text) {
      return parseOne(text.replaceFirst("_perf$", ""), PerfCollective.values());
    }
  }

  static final class DeviceConverter implements ITypeConverter<DevicePlacement.DeviceOption> {
    @Override
    public DevicePlacement.DeviceOption convert(String text) {
      return parseOne(text, DevicePlacement.DeviceOption.values());
    }
  }

  static final class BufferKindConverter implements ITypeConverter<BufferKind> {
    @Override
    public BufferKind convert(String text) {
      return parseOne(text, BufferKind.values());
    }
  }

  /** Returns the constant that a flag names, or all constants for the word "all". */
  static <E extends Enum<E>> List<E> parseOneOrAll(String flag, String text, E[] choices) {
    if (text.equals("all")) {
      return List.of(choices);
    }
    return List.of(
        find(text, choices)
            .orElseThrow(
                () ->
                    new IllegalArgumentException(
                        flag + ": " + unknownValueMessage(text, choices) + ", all")));
  }

  static String lowerCaseName(Enum<?> constant) {
    return constant.name().toLowerCase(Locale.ROOT);
  }

  private static <E extends Enum<E>> E parseOne(String text, E[] choices) {
    return find(text, choices)
        .orElseThrow(() -> new TypeConversionException(unknownValueMessage(text, choices)));
  }

  private static <E extends Enum<E>> Optional<E> find(String text, E[] choices) {
    return Arrays.stream(choices).filter(choice -> lowerCaseName(choice).equals(text)).findFirst();
  }

  private static String unknownValueMessage(String text, Enum<?>[] choices) {
    String names =
        Arrays.stream(choices).map(FlagConverters::lowerCaseName).collect(Collectors.joining(", "));
    return "'" + text + "' is unknown; expected one of " + names;
  }
}
