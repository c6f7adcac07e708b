package io.jccl.cli.flight;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.Reader;
import io.jccl.diagnosis.RecordText;
import io.jccl.settings.Version;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/** Finds flight records in text, however many there are and whatever surrounds them. */
public final class FlightReader implements Reader {
  /** It may follow a prompt, a byte order mark, or a record that was cut in mid-line. */
  private static final Pattern FIRST_LINE =
      Pattern.compile("jccl\\h+flight\\h+record\\h+(\\d{1,9})");

  private final List<FlightRecord> records = new ArrayList<>();
  private final Set<Finding> complaints = new LinkedHashSet<>();
  private final Map<String, Optional<Call>> knownCalls = new HashMap<>();

  @Override
  public String kind() {
    return "jccl flight records";
  }

  @Override
  public boolean read(String file, String text) {
    List<MatchResult> starts = FIRST_LINE.matcher(text).results().toList();
    for (int i = 0; i < starts.size(); i++) {
      int end = i + 1 < starts.size() ? starts.get(i + 1).start() : text.length();
      int version = Integer.parseInt(starts.get(i).group(1));
      read(file, version, text.substring(starts.get(i).end(), end));
    }
    return !starts.isEmpty();
  }

  private void read(String file, int version, String lines) {
    if (version > RecordText.VERSION) {
      String text =
          "%s has a flight record of version %d, and jccl %s reads up to version %d; use a newer jccl"
              .formatted(file, version, Version.TEXT, RecordText.VERSION);
      complaints.add(Finding.warning("record-too-new", text));
      return;
    }
    String text = file + " has a flight record that is too short or damaged to tell whose it is";
    RecordParser.parse(lines, knownCalls)
        .ifPresentOrElse(
            records::add, () -> complaints.add(Finding.warning("record-cut-short", text)));
  }

  @Override
  public Explanation explain() {
    List<Flight> flights = Flight.merge(records);
    List<Finding> findings = new ArrayList<>();
    flights.forEach(flight -> findings.addAll(new Inquest(flight, flights).findings()));
    findings.addAll(complaints);
    return new Explanation(flights.stream().map(Flight::run).toList(), findings);
  }
}
