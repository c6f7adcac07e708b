package io.jccl.cli.explain;

import com.google.gson.annotations.SerializedName;
import io.jccl.cli.text.Printable;
import java.util.List;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/**
 * One conclusion drawn from the input. The components are JSON keys.
 *
 * @param id a stable identifier for scripts
 * @param cause the likely cause
 * @param advice what the user should try
 */
public record Finding(
    String id,
    Severity severity,
    String text,
    List<Line> evidence,
    @Nullable String cause,
    @Nullable String advice) {
  /** The severities, most severe first. */
  public enum Severity {
    @SerializedName("error")
    ERROR,
    @SerializedName("warning")
    WARNING,
    @SerializedName("info")
    INFO;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  public Finding {
    text = Printable.of(text);
    evidence = evidence.stream().map(Line::quoted).distinct().toList();
    cause = cause == null ? null : Printable.of(cause);
  }

  public static Finding of(String id, Severity severity, String text) {
    return new Finding(id, severity, text, List.of(), null, null);
  }

  public static Finding error(String id, String text) {
    return of(id, Severity.ERROR, text);
  }

  public static Finding warning(String id, String text) {
    return of(id, Severity.WARNING, text);
  }

  public static Finding info(String id, String text) {
    return of(id, Severity.INFO, text);
  }

  public Finding withEvidence(List<Line> lines) {
    return new Finding(id, severity, text, lines, cause, advice);
  }

  public Finding withAdvice(String likelyCause, String whatToTry) {
    return new Finding(id, severity, text, evidence, likelyCause, whatToTry);
  }

  public Finding withText(String other) {
    return new Finding(id, severity, other, evidence, cause, advice);
  }

  @Override
  public String toString() {
    StringBuilder all = new StringBuilder(severity + " [" + id + "] " + text);
    evidence.forEach(line -> all.append("\n  " + line.location() + ": " + line.text()));
    if (cause != null) {
      all.append("\n  Likely cause: " + cause + "\n  Try: " + advice);
    }
    return all.toString();
  }
}
