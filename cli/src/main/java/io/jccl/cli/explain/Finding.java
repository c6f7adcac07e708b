package io.jccl.cli.explain;

import com.google.gson.annotations.SerializedName;
import io.jccl.cli.text.Printable;
import java.util.Locale;

/**
 * One thing that the input shows. The components are JSON keys.
 *
 * @param id what scripts look for, which never changes
 */
public record Finding(String id, Severity severity, String text) {
  /** From the gravest. */
  public enum Severity {
    @SerializedName("error")
    ERROR,
    @SerializedName("warning")
    WARNING,
    @SerializedName("info")
    INFO
  }

  public Finding {
    text = Printable.of(text);
  }

  public static Finding error(String id, String text) {
    return new Finding(id, Severity.ERROR, text);
  }

  public static Finding warning(String id, String text) {
    return new Finding(id, Severity.WARNING, text);
  }

  public static Finding info(String id, String text) {
    return new Finding(id, Severity.INFO, text);
  }

  @Override
  public String toString() {
    return severity.name().toLowerCase(Locale.ROOT) + " [" + id + "] " + text;
  }
}
