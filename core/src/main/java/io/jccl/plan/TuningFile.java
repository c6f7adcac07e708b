package io.jccl.plan;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.jccl.call.CallKind;
import io.jccl.plan.Tuning.Winner;
import io.jccl.settings.Settings;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.math.BigDecimal;
import java.math.MathContext;
import java.math.RoundingMode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.WeakHashMap;
import java.util.zip.CRC32;

/**
 * Reads and writes a {@link Tuning} as lines of text. The checksum at the end covers the parsed
 * content, so it survives an editor's changes to spacing, but still reveals a changed digit or a
 * lost line.
 */
public final class TuningFile {
  static final String TITLE = "jccl-tuning";

  /** The newest version, which adds the winners on GPUs. A file without any has version 1. */
  static final int GPU_VERSION = 2;

  static final double MICRO = 1e-6;

  private static final int MAX_BYTES = 1 << 20;
  private static final MathContext DIGITS = new MathContext(4);

  /**
   * The loaded files. A communicator and its children keep the content that it read, even if the
   * file is replaced later.
   */
  private static final Map<Settings, Tuning> LOADED = new WeakHashMap<>();

  private TuningFile() {}

  /** Returns the content of {@code JCCL_TUNING_FILE}, if that is set. */
  public static synchronized Optional<Tuning> of(Settings settings) {
    Optional<Path> file = settings.find(Settings.TUNING_FILE);
    if (file.isEmpty()) {
      return Optional.empty();
    }
    return Optional.of(LOADED.computeIfAbsent(settings, _ -> read(file.get())));
  }

  /** Reads a file, or throws an {@link IllegalArgumentException} that says what is wrong. */
  public static Tuning read(Path file) {
    return new TuningParser(file).parse(content(file));
  }

  /**
   * Whether a file may be overwritten: it is blank, or a tuning file of any version, even a damaged
   * one.
   */
  public static boolean mayReplace(Path file) {
    if (!Files.isRegularFile(file)) {
      return false;
    }
    String text = content(file);
    return text.isBlank() || text.lines().limit(2).anyMatch(line -> line.startsWith(TITLE + " "));
  }

  private static String content(Path file) {
    byte[] bytes;
    try (InputStream in = new FileInputStream(file.toFile())) {
      bytes = in.readNBytes(MAX_BYTES + 1);
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot read the tuning file " + e.getMessage(), e);
    }
    if (bytes.length > MAX_BYTES) {
      throw new IllegalArgumentException(file + " is over 1 MB, and so is not a tuning file");
    }
    return new String(bytes, UTF_8);
  }

  public static String text(Tuning tuning) {
    return "# Measured by jccl tune on %s. Load it with JCCL_TUNING_FILE.\n%s\nchecksum %s\n"
        .formatted(tuning.cluster(), String.join("\n", lines(tuning)), checksum(tuning));
  }

  static String checksum(Tuning tuning) {
    CRC32 sum = new CRC32();
    sum.update(String.join("\n", lines(tuning)).getBytes(UTF_8));
    return "%08x".formatted(sum.getValue());
  }

  /** Returns a collective's name in the file, which is the same as in {@code NCCL_ALGO}. */
  static String nameOf(CallKind kind) {
    return kind.toString().toLowerCase(Locale.ROOT);
  }

  private static List<String> lines(Tuning tuning) {
    int version = tuning.gpuWinners().isEmpty() ? 1 : GPU_VERSION;
    List<String> lines = new ArrayList<>(List.of(TITLE + " " + version));
    tuning
        .cluster()
        .machinesByRanks()
        .forEach((ranks, machines) -> lines.add("machines " + machines + " ranks " + ranks));
    if (tuning.cluster().machines() > 1) {
      NetworkModel network = tuning.network();
      lines.add("latency-us " + number(network.latency() / MICRO));
      lines.add("message-us " + number(network.perMessage() / MICRO));
      lines.add("bandwidth-gbit " + number(network.bandwidth() / NetworkModel.GBIT));
      lines.add("burst-bytes " + number(network.burst()));
      lines.add("reduction-gbit " + number(network.reductionRate() / NetworkModel.GBIT));
    }
    tuning.winners().forEach(winner -> lines.add(line(winner)));
    tuning.gpuWinners().forEach(winner -> lines.add("gpu-" + line(winner)));
    return lines;
  }

  private static String line(Winner winner) {
    return "winner " + nameOf(winner.kind()) + " " + winner.bytes() + " " + winner.algorithm();
  }

  /** Rounds a value to the digits that are written, and that the checksum covers. */
  static BigDecimal rounded(BigDecimal value) {
    return value.round(DIGITS).setScale(9, RoundingMode.HALF_UP).stripTrailingZeros();
  }

  private static String number(double value) {
    return rounded(BigDecimal.valueOf(value)).toPlainString();
  }
}
