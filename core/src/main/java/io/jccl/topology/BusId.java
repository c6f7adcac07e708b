package io.jccl.topology;

import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Normalizes PCI addresses, which CUDA, NVML and Linux each format differently. */
final class BusId {
  private static final Pattern FORM =
      Pattern.compile("(?:0{0,4}([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\\.[0-9a-f])");

  private BusId() {}

  static boolean isOne(String text) {
    return FORM.matcher(text).matches();
  }

  /** Returns the address in Linux's format, such as {@code 0000:3b:00.0}. */
  static String normal(String text) {
    String lower = text.strip().toLowerCase(Locale.ROOT);
    Matcher parts = FORM.matcher(lower);
    if (!parts.matches()) {
      return lower;
    }
    return (parts.group(1) == null ? "0000" : parts.group(1)) + ":" + parts.group(2);
  }
}
