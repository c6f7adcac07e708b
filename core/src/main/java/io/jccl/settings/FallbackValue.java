package io.jccl.settings;

import java.math.BigInteger;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The replacement for a value of an {@code NCCL_} setting that does not fit its syntax. NCCL runs
 * with nearly any value, and container images and job scripts rely on that.
 *
 * @param value null if the setting counts as unset
 * @param text the value as a user would write it; empty if the setting counts as unset
 */
record FallbackValue(@Nullable Object value, String text) {
  private static final FallbackValue DEFAULT = new FallbackValue(null, "");

  /** The value by which NCCL marks a number as unset. */
  private static final int UNSET = -2;

  /** Matches what C's {@code strtoll} reads: a sign, and hexadecimal, octal or decimal digits. */
  private static final Pattern NUMBER =
      Pattern.compile("([+-]?)(?:0[xX](\\p{XDigit}+)|(0[0-7]*)|(\\d+))");

  private static final Pattern ADDRESS =
      Pattern.compile("([\\w.-]+|\\[[\\w.:%-]+])(?::(?:(\\d{1,9}).*)?)?");

  /**
   * Returns the replacement for a text; empty if there is none, because NCCL fails with this text
   * too.
   */
  static Optional<FallbackValue> of(Setting<?> setting, String text) {
    ValueSyntax syntax = setting.valueSyntax();
    return switch (syntax) {
      case ADDRESS -> address(text).map(address -> parsed(syntax, address));
      case INTERFACES -> Optional.of(names(InterfaceNames.repair(text, false), false));
      case ADAPTERS -> Optional.of(names(InterfaceNames.repair(text, true), true));
      default -> Optional.of(parsed(syntax, repair(setting, text)));
    };
  }

  private static FallbackValue parsed(ValueSyntax syntax, String text) {
    return text.isEmpty() ? DEFAULT : new FallbackValue(syntax.parse(text), text);
  }

  private static FallbackValue names(InterfaceNames names, boolean areAdapters) {
    return names.entries().isEmpty()
        ? DEFAULT
        : new FallbackValue(areAdapters ? new AdapterNames(names) : names, names.toString());
  }

  /** Returns the nearest text that fits the syntax; empty for the default. */
  private static String repair(Setting<?> setting, String text) {
    return switch (setting.valueSyntax()) {
      case SUBSYSTEMS -> CommaList.repair(text, LogSubsystem.words());
      case ALGORITHMS -> AlgoProtoFilter.repair(text, AlgoProtoFilter.ALGORITHMS);
      case PROTOCOLS -> AlgoProtoFilter.repair(text, AlgoProtoFilter.PROTOCOLS);
      default -> {
        OptionalLong number = leadingNumber(text);
        yield number.isPresent() ? repair(setting, number.getAsLong()) : "";
      }
    };
  }

  private static String repair(Setting<?> setting, long number) {
    return switch (setting.valueSyntax()) {
      case FLAG -> repairFlag(setting, number);
      case NON_NEGATIVE ->
          number < 0 ? repairNegative(setting, number) : capped(number, Integer.MAX_VALUE);
      case POSITIVE -> number < 1 ? "" : capped(number, Integer.MAX_VALUE);
      case THREE_BITS -> number < 0 ? "" : capped(number, 7);
      case PATH_TYPE -> number < 0 ? "" : PathType.parse(capped(number, Byte.MAX_VALUE)).name();
      case BYTES, INDEX, UP_TO_TWO, FOUR_BITS, EIGHT_BITS ->
          ifFits(setting.valueSyntax(), Long.toString(number));
      default -> "";
    };
  }

  /** NCCL treats any non-zero number as true for two of the flags, but only 1 for the others. */
  private static String repairFlag(Setting<?> setting, long number) {
    boolean takesAny = setting == Settings.IB_DISABLE || setting == Settings.IGNORE_CPU_AFFINITY;
    return number == 0 ? "0" : number == 1 || takesAny ? "1" : "";
  }

  private static String repairNegative(Setting<?> setting, long number) {
    if (setting == Settings.SOCKET_RETRY_CNT) {
      return Integer.toString(Integer.MAX_VALUE); // NCCL's count never reaches a negative limit.
    }
    boolean isLimit = setting == Settings.MAX_NCHANNELS || setting == Settings.MAX_NRINGS;
    return isLimit && number != UNSET ? "1" : "";
  }

  private static String capped(long number, int max) {
    return Long.toString(Math.min(number, max));
  }

  private static String ifFits(ValueSyntax syntax, String text) {
    try {
      var _ = syntax.parse(text);
      return text;
    } catch (IllegalArgumentException outOfRange) {
      return "";
    }
  }

  /**
   * Returns the number at the start of a text. As in NCCL, whatever follows it is ignored, and a
   * number that does not fit into 64 bits does not count.
   */
  static OptionalLong leadingNumber(String text) {
    Matcher parts = NUMBER.matcher(text);
    if (!parts.lookingAt()) {
      return OptionalLong.empty();
    }
    int group = parts.group(2) != null ? 2 : parts.group(3) != null ? 3 : 4;
    int radix = group == 2 ? 16 : group == 3 ? 8 : 10;
    BigInteger number = new BigInteger(parts.group(1) + parts.group(group), radix);
    return number.bitLength() < Long.SIZE
        ? OptionalLong.of(number.longValue())
        : OptionalLong.empty();
  }

  /**
   * Repairs an address as NCCL does, which keeps the low 16 bits of the port and reads a missing
   * port as -1.
   */
  private static Optional<String> address(String text) {
    Matcher parts = ADDRESS.matcher(text);
    if (!parts.matches()) {
      return Optional.empty();
    }
    int port = (parts.group(2) == null ? -1 : Integer.parseInt(parts.group(2))) & 0xffff;
    return port == 0 ? Optional.empty() : Optional.of(parts.group(1) + ":" + port);
  }
}
