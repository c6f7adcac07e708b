package io.jccl.cli.json;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;

/** The one style of JSON that all commands print. */
public final class Json {
  private static final Gson GSON =
      new GsonBuilder().setPrettyPrinting().serializeNulls().disableHtmlEscaping().create();

  private Json() {}

  /** The JSON text of records, maps, lists, arrays and plain values. */
  public static String text(Object value) {
    return GSON.toJson(value);
  }
}
