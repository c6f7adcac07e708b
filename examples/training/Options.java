package training;

import java.nio.file.Path;

/** The command-line options. */
public record Options(Path data, int steps) {
  static Options parse(String[] args) {
    return parse(args, 1200);
  }

  public static Options parse(String[] args, int defaultSteps) {
    Path data = Path.of("/usr/share/datasets/fashion-mnist");
    int steps = defaultSteps;
    for (int i = 0; i < args.length; i += 2) {
      switch (args[i]) {
        case "--data" -> data = Path.of(value(args, i));
        case "--steps" -> steps = steps(value(args, i));
        default ->
            throw new IllegalArgumentException(
                args[i] + " is not a flag; expected --data FOLDER or --steps COUNT");
      }
    }
    return new Options(data, steps);
  }

  private static String value(String[] args, int flag) {
    if (flag + 1 == args.length) {
      throw new IllegalArgumentException(args[flag] + " needs a value");
    }
    return args[flag + 1];
  }

  private static int steps(String text) {
    if (!text.matches("[1-9][0-9]{0,5}")) {
      throw new IllegalArgumentException("--steps is " + text + "; expected 1 to 999999");
    }
    return Integer.parseInt(text);
  }
}
