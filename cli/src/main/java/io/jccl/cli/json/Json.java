package io.jccl.cli.json;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;

/** Serializes JSON in the style that all commands share. */
public final class Json {
  private static final Gson GSON =
      new GsonBuilder().setPrettyPrinting().serializeNulls().disableHtmlEscaping().create();

  private Json() {}

  /** Returns the JSON text of a record, map, list, array or plain value. */
  public static String text(Object value) {
    return GSON.toJson(value);
  }
}
