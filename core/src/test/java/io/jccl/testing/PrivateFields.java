package io.jccl.testing;

import java.lang.reflect.Field;

/** Gives tests the state that the library does not expose. */
public final class PrivateFields {
  private PrivateFields() {}

  public static Object field(Class<?> type, String name, Object instance) {
    try {
      Field field = type.getDeclaredField(name);
      field.setAccessible(true);
      return field.get(instance);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(type + " has no field " + name, e);
    }
  }
}
