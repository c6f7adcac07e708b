package io.jccl.topology;

import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Normalizes PCI addresses, which CUDA, NVML and Linux each format differently. */
final class BusId {
  private static final Pattern PATTERN =
      Pattern.compile("(?:0{0,4}([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\\.[0-9a-f])");

  private BusId() {}

  static boolean isBusId(String text) {
    return PATTERN.matcher(text).matches();
  }

  /** Returns the address in Linux's format, such as {@code 0000:3b:00.0}. */
  static String normalize(String text) {
    String lower = text.strip().toLowerCase(Locale.ROOT);
    Matcher parts = PATTERN.matcher(lower);
    if (!parts.matches()) {
      return lower;
    }
    return (parts.group(1) == null ? "0000" : parts.group(1)) + ":" + parts.group(2);
  }
}
