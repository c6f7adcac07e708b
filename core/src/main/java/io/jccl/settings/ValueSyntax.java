package io.jccl.settings;

import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.EnumSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The syntaxes of setting values, with their parsers.
 *
 * <p>The parsers are one switch rather than a lambda per setting. Linking the lambdas would cost
 * every launch tens of milliseconds, for settings that are mostly unset.
 */
enum ValueSyntax {
  TEXT("any text"),
  FILE("a file"),
  FOLDER("a folder"),
  FLAG("0 or 1"),
  NON_NEGATIVE("a whole number from 0"),
  POSITIVE("a whole number from 1"),
  BYTES("a number of bytes from 4096 to 1073741824, with no unit"),
  SECONDS("a positive number of seconds, or none"),
  PORT("a port from 1 to 65535"),
  PORT_RANGE("two ports, as in 40000-40100"),
  ADDRESS("host:port, IPv4:port or [IPv6]:port"),
  FAMILY("AF_INET or AF_INET6"),
  ADDRESS_RANGE("a range of IP addresses, as in 10.1.0.0/16 or fd00:1::/64"),
  INTERFACES("prefixes of names, as in eth,ib; ^ before the list excludes, = matches whole names"),
  LEVEL("NONE, VERSION, WARN, INFO, ABORT or TRACE"),
  SUBSYSTEMS("ALL, or a list such as INIT,GRAPH; ^ before the list excludes"),
  ALGORITHMS("lists of algorithms, as in Ring or ring,tree;allreduce:^ring"),
  PROTOCOLS("lists of LL, LL128 and Simple, as in ^LL128 or simple;allreduce:ll"),
  COMPRESSION("none or bf16"),
  PATH_TYPE(
      "LOC, NVL, NVB, C2C, PIX, PXB, P2C, PXN, PHB or SYS, or a number from 0 for LOC to 4 for"
          + " SYS"),
  NET_TYPE("IB, Socket or the name of a plug-in's network"),
  ADAPTERS(
      "prefixes of names with optional ports, as in mlx5_0:1,mlx5_1; ^ before the list excludes, ="
          + " matches whole names"),
  INDEX("a whole number from -1"),
  UP_TO_TWO("0, 1 or 2"),
  THREE_BITS("a whole number from 0 to 7"),
  FOUR_BITS("a whole number from 0 to 15"),
  EIGHT_BITS("a whole number from 0 to 255");

  /** Describes a valid value. In messages it follows the word "expected". */
  final String description;

  ValueSyntax(String description) {
    this.description = description;
  }

  /** Parses a value, or throws {@link IllegalArgumentException}. */
  Object parse(String text) {
    return switch (this) {
      case TEXT -> text;
      case FILE, FOLDER -> Path.of(text);
      case FLAG -> number(text, 0, 1) == 1;
      case NON_NEGATIVE -> number(text, 0, Integer.MAX_VALUE);
      case POSITIVE -> number(text, 1, Integer.MAX_VALUE);
      case BYTES -> number(text, 1 << 12, 1 << 30);
      case SECONDS -> seconds(text);
      case PORT -> port(text);
      case PORT_RANGE -> portRange(text);
      case ADDRESS -> address(text);
      case FAMILY -> SocketFamily.valueOf(text.toUpperCase(Locale.ROOT));
      case ADDRESS_RANGE -> AddressRange.parse(text);
      case INTERFACES -> InterfaceNames.parse(text, false);
      case LEVEL -> LogLevel.valueOf(text.toUpperCase(Locale.ROOT));
      case SUBSYSTEMS -> subsystems(text);
      case ALGORITHMS -> new AlgoProtoFilter(text, AlgoProtoFilter.ALGORITHMS);
      case PROTOCOLS -> new AlgoProtoFilter(text, AlgoProtoFilter.PROTOCOLS);
      case COMPRESSION -> Compression.valueOf(text.toUpperCase(Locale.ROOT));
      case PATH_TYPE -> PathType.parse(text);
      case NET_TYPE -> NetType.parse(text);
      case ADAPTERS -> new AdapterNames(InterfaceNames.parse(text, true));
      case INDEX -> number(text, -1, Integer.MAX_VALUE);
      case UP_TO_TWO -> number(text, 0, 2);
      case THREE_BITS -> number(text, 0, 7);
      case FOUR_BITS -> number(text, 0, 15);
      case EIGHT_BITS -> number(text, 0, 255);
    };
  }

  /**
   * Parses an integer. As in C, and so in NCCL, 0x10 is 16 and 010 is 8. Unlike there, no text may
   * follow.
   */
  private static int number(String text, int min, int max) {
    return within(Integer.decode(text), min, max);
  }

  private static int port(String text) {
    return within(Integer.parseInt(text.strip()), 1, 65535);
  }

  private static int within(int value, int min, int max) {
    if (value < min || value > max) {
      throw new IllegalArgumentException("out of range");
    }
    return value;
  }

  /** Avoids {@code BigDecimal}, whose initialization would cost every launch 40 ms. */
  private static Duration seconds(String text) {
    double seconds =
        text.equalsIgnoreCase("none")
            ? Double.MAX_VALUE
            : Double.parseDouble(match("[-+]?[\\d.]+([eE][-+]?\\d+)?", text).group());
    if (seconds >= Settings.NO_TIMEOUT.toSeconds()) {
      return Settings.NO_TIMEOUT;
    }
    if (seconds <= 0) {
      throw new IllegalArgumentException("not positive");
    }
    return Duration.ofNanos(Math.round(seconds * 1e9));
  }

  private static PortRange portRange(String text) {
    Matcher ends = match("(.+)-(.+)", text);
    int low = port(ends.group(1));
    return new PortRange(low, within(port(ends.group(2)), low, Integer.MAX_VALUE));
  }

  private static InetSocketAddress address(String text) {
    Matcher parts = match("(?:([\\w.-]+)|\\[([\\w.:%-]+)]):(\\d+)", text);
    String host = parts.group(1) != null ? parts.group(1) : parts.group(2);
    return InetSocketAddress.createUnresolved(host, port(parts.group(3)));
  }

  private static Matcher match(String pattern, String text) {
    Matcher matcher = Pattern.compile(pattern).matcher(text);
    if (!matcher.matches()) {
      throw new IllegalArgumentException("no match");
    }
    return matcher;
  }

  private static Set<LogSubsystem> subsystems(String text) {
    List<String> known = LogSubsystem.words();
    CommaList list = CommaList.parse(text);
    EnumSet<LogSubsystem> listed = EnumSet.noneOf(LogSubsystem.class);
    for (String word : list.words()) {
      if (word.equalsIgnoreCase("ALL")) {
        listed.addAll(EnumSet.allOf(LogSubsystem.class));
      } else {
        listed.add(LogSubsystem.valueOf(CommaList.canonicalName(word, known)));
      }
    }
    return list.excluded() ? EnumSet.complementOf(listed) : listed;
  }
}
