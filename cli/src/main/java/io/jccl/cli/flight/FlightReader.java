package io.jccl.cli.flight;

import io.jccl.cli.explain.Explanation;
import io.jccl.cli.explain.Finding;
import io.jccl.cli.explain.InputReader;
import io.jccl.cli.explain.Line;
import io.jccl.diagnosis.FlightRecordFormatter;
import io.jccl.settings.Version;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Finds and parses any number of flight records in a text, ignoring whatever surrounds them. */
public final class FlightReader implements InputReader {
  /**
   * The first line of a record. It may follow a prompt, a byte order mark, or a record that was
   * truncated in mid-line.
   */
  private static final Pattern FIRST_LINE = Pattern.compile("jccl flight record (\\d{1,9})");

  private final RecordStore store = new RecordStore();
  private final Set<Finding> warnings = new LinkedHashSet<>();
  private @Nullable RecordParser parser;
  private String file = "";

  @Override
  public String kind() {
    return "jccl flight records";
  }

  @Override
  public boolean read(Line line) {
    String text = line.text();
    int from = 0;
    if (text.contains("jccl flight")) {
      for (Matcher first = FIRST_LINE.matcher(text); first.find(); from = first.end()) {
        forwardToParser(text.substring(from, first.start()));
        endFile();
        file = line.file();
        begin(Integer.parseInt(first.group(1)));
      }
    }
    forwardToParser(text.substring(from));
    return from > 0;
  }

  private void forwardToParser(String text) {
    if (parser != null) {
      parser.read(text.strip());
    }
  }

  private void begin(int version) {
    if (version <= FlightRecordFormatter.VERSION) {
      parser = new RecordParser(store);
      return;
    }
    String text =
        "%s has a flight record of version %d, and jccl %s reads up to version %d; use a newer jccl"
            .formatted(file, version, Version.TEXT, FlightRecordFormatter.VERSION);
    warnings.add(Finding.warning("record-too-new", store.retain(text)));
  }

  @Override
  public void endFile() {
    if (parser != null) {
      String text = file + " has a flight record that is too short or damaged to tell whose it is";
      parser
          .finish()
          .ifPresentOrElse(
              store::add, () -> warnings.add(Finding.warning("record-cut-short", text)));
      parser = null;
    }
  }

  @Override
  public Explanation explain() {
    List<CommunicatorRecords> communicators =
        CommunicatorRecords.groupByCommunicator(store.records());
    ProcessIndex processes = new ProcessIndex(communicators);
    List<Finding> findings = new ArrayList<>();
    communicators.forEach(
        records -> findings.addAll(new FailureAnalysis(records, processes).findings()));
    findings.addAll(warnings);
    return new Explanation(
        communicators.stream().map(CommunicatorRecords::summary).toList(), findings);
  }
}
