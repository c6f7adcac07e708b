package io.jccl.cli.flight;

import static java.util.stream.Collectors.joining;

import io.jccl.cli.flight.FlightRecord.Header;
import io.jccl.net.BootstrapHandle;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Parses a flight record after its first line, in version 1 of the format that docs/diagnosis.md
 * describes. Unknown lines and fields are ignored.
 */
final class RecordParser {
  private static final Pattern RANK = Pattern.compile("(\\d{1,7}) of (\\d{1,7})");
  private static final Pattern WITNESS = Pattern.compile("(\\d{1,7}) state=(\\w+).*");
  private static final Pattern BLAME = Pattern.compile("(\\d{1,7}) pid=(\\d{1,18}) host=(\\S+).*");
  private static final Pattern FIELD = Pattern.compile("(\\w+)=(\\w+)");
  private static final Pattern CALL =
      Pattern.compile("(\\w+) (\\d{1,18})(?: peer=(\\d{1,7}))?((?: \\w+=\\w+){0,16}) (done|open)");

  /**
   * The last line of a truncated record may be incomplete. Lines of these kinds are used anyway,
   * because truncation makes them fail to parse.
   */
  private static final Pattern SAFE_IF_TRUNCATED =
      Pattern.compile("(call|blames) .*|error \\w+Exception");

  private static final Set<String> KEYS =
      Set.of("communicator rank host pid started written witness error text calls".split(" "));

  private final Map<String, String> values = new HashMap<>();
  private final SortedMap<Integer, RankProcess> blamed = new TreeMap<>();
  private final List<RecordedCall> calls = new ArrayList<>();
  private final RecordStore store;

  /**
   * The latest line. It is parsed only when another line follows, which proves that it is complete.
   */
  private String pendingLine = "";

  private boolean hasEnd;

  RecordParser(RecordStore store) {
    this.store = store;
  }

  void read(String line) {
    if (!hasEnd && !line.isEmpty()) {
      parseLine(pendingLine);
      pendingLine = line;
      hasEnd = line.equals("end");
    }
  }

  /** Returns the record, or empty if too little of it is left to identify its rank. */
  Optional<FlightRecord> finish() {
    if (SAFE_IF_TRUNCATED.matcher(pendingLine).matches()) {
      parseLine(pendingLine);
    }
    return header().map(this::recordOf);
  }

  private void parseLine(String line) {
    String[] words = line.split(" ", 2);
    String value = words.length < 2 ? "" : words[1];
    switch (words[0]) {
      case "call" -> store.internCall(value, RecordParser::parseCall).ifPresent(calls::add);
      case "blames" -> match(BLAME, store.retain(value)).ifPresent(this::addBlamed);
      case String key when KEYS.contains(key) ->
          values.computeIfAbsent(key, _ -> store.retain(value));
      default -> {}
    }
  }

  private void addBlamed(MatchResult blame) {
    blamed.put(number(blame, 1), new RankProcess(Long.parseLong(blame.group(2)), blame.group(3)));
  }

  private static Optional<RecordedCall> parseCall(String text) {
    return match(CALL, text)
        .map(
            call ->
                new RecordedCall(
                    call.group(1),
                    Long.parseLong(call.group(2)),
                    call.group(3) == null ? RecordedCall.ALL : number(call, 3),
                    arguments(call.group(4)),
                    call.group(5).equals("open")));
  }

  private static String arguments(String text) {
    Map<String, String> fields = new HashMap<>();
    FIELD.matcher(text).results().forEach(field -> fields.put(field.group(1), field.group(2)));
    String elements = fields.containsKey("count") ? fields.get("count") + " x " : "lists of ";
    return Stream.of(
            fields.containsKey("type") ? elements + fields.get("type") : null,
            fields.get("op"),
            fields.containsKey("root") ? "root " + fields.get("root") : null,
            "gpu".equals(fields.get("memory")) ? RecordedCall.ON_GPU : null)
        .filter(Objects::nonNull)
        .collect(joining(", "));
  }

  private Optional<Header> header() {
    try {
      RankProcess process = new RankProcess(Long.parseLong(value("pid")), value("host"));
      return match(RANK, value("rank"))
          .filter(rank -> number(rank, 1) < number(rank, 2))
          .filter(rank -> number(rank, 2) <= BootstrapHandle.MAX_RANKS)
          .filter(_ -> !value("communicator").isEmpty())
          .map(
              rank ->
                  new Header(
                      value("communicator"),
                      number(rank, 1),
                      number(rank, 2),
                      process,
                      time("started"),
                      time("written")));
    } catch (NumberFormatException | DateTimeException missingOrDamaged) {
      return Optional.empty();
    }
  }

  private FlightRecord recordOf(Header header) {
    Optional<MatchResult> witness = match(WITNESS, value("witness"));
    int writer = witness.map(line -> number(line, 1)).orElse(header.rank());
    RecordedFailure failure =
        value("error").isEmpty()
            ? null
            : new RecordedFailure(writer, header.written(), value("error"), blamed, value("text"));
    boolean isComplete = hasEnd && value("calls").equals("" + calls.size());
    String observedState = witness.map(line -> line.group(2)).orElse(null);
    return new FlightRecord(header, observedState, failure, calls, isComplete);
  }

  private String value(String key) {
    return values.getOrDefault(key, "");
  }

  private Instant time(String key) {
    return OffsetDateTime.parse(value(key)).toInstant();
  }

  private static Optional<MatchResult> match(Pattern pattern, String text) {
    Matcher matcher = pattern.matcher(text);
    return matcher.matches() ? Optional.of(matcher) : Optional.empty();
  }

  private static int number(MatchResult match, int group) {
    return Integer.parseInt(match.group(group));
  }
}
