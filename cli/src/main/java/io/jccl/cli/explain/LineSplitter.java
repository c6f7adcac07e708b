package io.jccl.cli.explain;

import io.jccl.cli.text.Printable;
import io.jccl.topology.InputFile;
import java.io.IOException;
import java.util.Arrays;
import java.util.function.Consumer;

/**
 * Splits a stream into lines, and removes the escape codes and extra white space that terminals,
 * editors and web pages add.
 */
public final class LineSplitter {
  /**
   * The longest line, in characters. It is large because nccl-tests writes all its JSON on one
   * line.
   */
  public static final int MAX_LINE_LENGTH = 16 << 20;

  private static final char ESCAPE = '\033';
  private static final char BYTE_ORDER_MARK = '\uFEFF';

  private final String file;
  private final Consumer<Line> consumer;
  private char[] line = new char[256];
  private int length;
  private long number = 1;
  private char previous;
  private long lineFeeds;
  private boolean isInColourCode;
  private boolean hasOtherCode;

  private LineSplitter(String file, Consumer<Line> consumer) {
    this.file = file;
    this.consumer = consumer;
  }

  /** Passes each line that is not blank to {@code consumer}. */
  public static void read(String file, java.io.Reader in, Consumer<Line> consumer)
      throws IOException {
    LineSplitter splitter = new LineSplitter(file, consumer);
    char[] buffer = new char[1 << 14];
    for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
      for (int i = 0; i < count; i++) {
        splitter.accept(buffer[i]);
      }
    }
    splitter.emit();
  }

  private void accept(char c) {
    if (c == '\n' || c == '\r') {
      emit();
      // Once the file has had a line feed, a lone carriage return is assumed to come from a
      // progress bar. As in grep -n, it does not advance the line number.
      lineFeeds += c == '\n' ? 1 : 0;
      number = lineFeeds > 0 ? lineFeeds + 1 : number + 1;
    } else if (isInColourCode) {
      isInColourCode = c < '@';
    } else if (c == '[' && previous == ESCAPE && length > 0) {
      isInColourCode = true;
      length--;
    } else if (c == ' ' || c == '\t' || (c > '~' && Character.isSpaceChar(c))) {
      if (length > 0 && line[length - 1] != ' ') {
        append(' ');
      }
    } else if (c != BYTE_ORDER_MARK) {
      hasOtherCode |= previous == ESCAPE || (c == 'm' && endsLikeColourCode());
      append(c);
    }
    previous = c;
  }

  /** A cheap test that lets most lines skip the regular expression for escape codes. */
  private boolean endsLikeColourCode() {
    int at = length - 1;
    while (at > 0 && (line[at] == ';' || (line[at] >= '0' && line[at] <= '9'))) {
      at--;
    }
    return at < length - 1 && line[at] == '[';
  }

  private void append(char c) {
    if (length == line.length) {
      grow();
    }
    line[length++] = c;
  }

  private void grow() {
    if (length >= MAX_LINE_LENGTH) {
      throw new IllegalArgumentException(
          "%s:%d: the line is over %d MB long; expected text"
              .formatted(Printable.of(file), number, MAX_LINE_LENGTH >> 20));
    }
    line = Arrays.copyOf(line, 2 * length);
  }

  private void emit() {
    int end = length > 0 && line[length - 1] == ' ' ? length - 1 : length;
    String text = new String(line, 0, end);
    if (hasOtherCode) {
      text = InputFile.stripEscapeCodes(text).replaceAll(" {2,}", " ").strip();
    }
    if (!text.isEmpty()) {
      consumer.accept(new Line(file, number, text));
    }
    hasOtherCode = false;
    length = 0;
    isInColourCode = false;
  }
}
