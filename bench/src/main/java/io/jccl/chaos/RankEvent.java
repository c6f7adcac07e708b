package io.jccl.chaos;

import static java.util.stream.Collectors.joining;

import java.util.Arrays;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * An event of one rank, which its worker prints as a line of output.
 *
 * @param commName the name of the communicator that the event concerns, if any
 * @param ranks the ranks that the event names, as ranks of the world communicator
 */
record RankEvent(Kind kind, String commName, List<Integer> ranks, String text) {
  private static final Pattern LINE = Pattern.compile("@([A-Z_]+) \\((.*?)\\) \\[(.*?)] (.*)");

  enum Kind {
    /** The worker is ready for a run. */
    READY,
    /** The text is the id that this rank has created. */
    ID,
    /** The fault is about to hit this rank. */
    INJECTED,
    /** A call with a wrong argument has thrown, as it should. */
    REFUSED,

    // A call has thrown: one kind for each class of exception.
    RANK_FAILED,
    TIMED_OUT,
    MISMATCH,
    ERROR,

    /** The rank is about to call shrink. */
    SHRINKING,
    /** Shrink has returned these members. The text lists their {@code parentProgress}. */
    SHRUNK,
    /** Shrink has thrown. */
    SHRINK_FAILED,
    /** An all-reduce among these members has given the right result. */
    RECOVERED,
    /** The rank has nothing left to do but close. */
    FINISHED,

    /** A call has returned a wrong value, or should not have returned. */
    WRONG,
    /** Something other than a JcclException was thrown. */
    THREW,
    /** A resource is still held after everything was closed. */
    LEAKED,

    /** The process has ended. The text is its exit status. */
    EXITED,
    /** The run's time limit passed before this rank had finished. */
    HUNG,
    /** Any other line that the process has printed. */
    OUTPUT;

    boolean isException() {
      return this == RANK_FAILED || this == TIMED_OUT || this == MISMATCH || this == ERROR;
    }
  }

  RankEvent(Kind kind, String text) {
    this(kind, "", List.of(), text);
  }

  static RankEvent parse(String line) {
    Matcher parts = LINE.matcher(line);
    if (!parts.matches()) {
      return new RankEvent(Kind.OUTPUT, line);
    }
    List<Integer> ranks =
        Arrays.stream(parts.group(3).split(" "))
            .filter(word -> !word.isEmpty())
            .map(Integer::valueOf)
            .toList();
    return new RankEvent(Kind.valueOf(parts.group(1)), parts.group(2), ranks, parts.group(4));
  }

  /** Sends this event from a worker to the process that started it. */
  void report() {
    String numbers = ranks.stream().map(String::valueOf).collect(joining(" "));
    System.out.println(
        "@%s (%s) [%s] %s".formatted(kind, commName, numbers, text.replace('\n', ' ')));
  }

  @Override
  public String toString() {
    return kind == Kind.OUTPUT
        ? "| " + text
        : kind
            + (commName.isEmpty() ? "" : " in " + commName)
            + (ranks.isEmpty() ? "" : " " + ranks)
            + (text.isEmpty() ? "" : ": " + text);
  }
}
