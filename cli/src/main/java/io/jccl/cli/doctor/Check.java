package io.jccl.cli.doctor;

import com.google.gson.annotations.SerializedName;
import io.jccl.cli.text.Printable;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/**
 * The result of one check.
 *
 * @param id the topic of the check, which scripts match on
 * @param fix how to fix the problem; every warning and error has one
 */
record Check(String id, Status status, String text, @Nullable String fix) {
  enum Status {
    @SerializedName("ok")
    OK,
    @SerializedName("info")
    INFO,
    /** Jobs run, but may be slow. */
    @SerializedName("warning")
    WARNING,
    /** All jobs, or all GPU jobs, would fail. */
    @SerializedName("error")
    ERROR;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  Check {
    text = Printable.of(text);
    fix = fix == null ? null : Printable.of(fix);
  }

  static Check ok(String id, String text) {
    return new Check(id, Status.OK, text, null);
  }

  static Check info(String id, String text) {
    return new Check(id, Status.INFO, text, null);
  }

  static Check warning(String id, String text, String fix) {
    return new Check(id, Status.WARNING, text, fix);
  }

  static Check error(String id, String text, String fix) {
    return new Check(id, Status.ERROR, text, fix);
  }

  static Check error(String id, RuntimeException cause, String fix) {
    return error(id, String.valueOf(cause.getMessage()), fix);
  }

  boolean isError() {
    return status == Status.ERROR;
  }
}
