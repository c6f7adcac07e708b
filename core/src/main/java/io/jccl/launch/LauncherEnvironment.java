package io.jccl.launch;

import io.jccl.settings.Setting;
import io.jccl.settings.Settings;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** Reads the environment variables that launchers set. An empty variable counts as unset. */
record LauncherEnvironment(Map<String, String> environment, Settings settings) {
  /**
   * Returns a variable's value, or an empty string. {@code JCCL_RANK} and {@code JCCL_SIZE} may
   * also come from a {@code Config} or a file.
   */
  String text(String name) {
    for (Setting<?> setting : List.of(Settings.RANK, Settings.SIZE)) {
      if (setting.name().equals(name)) {
        return settings.find(setting).map(Object::toString).orElse("");
      }
    }
    return environment.getOrDefault(name, "").strip();
  }

  boolean has(String name) {
    return !text(name).isEmpty();
  }

  boolean is(String name, int number) {
    return text(name).equals(Integer.toString(number));
  }

  boolean matches(Map<String, String> other, List<String> names) {
    return names.stream().allMatch(name -> text(name).equals(other.getOrDefault(name, "")));
  }

  /** Returns the values of several variables, separated by spaces. */
  String join(String... names) {
    StringJoiner values = new StringJoiner(" ");
    for (String name : names) {
      values.add(text(name));
    }
    return values.toString().strip();
  }

  int number(String name, int min) {
    try {
      int number = Integer.parseInt(text(name));
      if (number >= min) {
        return number;
      }
    } catch (NumberFormatException e) {
      // The exception below covers this case too.
    }
    throw new IllegalArgumentException(
        name + "=" + text(name) + " is not understood; expected a whole number from " + min);
  }

  /**
   * Returns whether the user has given rank 0's address, so that the launcher need not supply it.
   */
  boolean hasCommId() {
    return settings.find(Settings.COMM_ID).isPresent();
  }

  /** Throws unless all of a launcher's variables are set. */
  void require(String launcher, List<String> names) {
    List<String> set = new ArrayList<>();
    List<String> unset = new ArrayList<>();
    for (String name : names) {
      (has(name) ? set : unset).add(name);
    }
    if (!unset.isEmpty()) {
      throw new IllegalArgumentException(
          "%s set but %s unset; expected all of them, as %s sets them, or none"
              .formatted(set, unset, launcher));
    }
  }
}
