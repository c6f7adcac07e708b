package io.jccl.trace;

import io.jccl.os.Nvtx;
import io.jccl.settings.Settings;
import jdk.jfr.FlightRecorder;
import org.jspecify.annotations.Nullable;

/**
 * Reports a rank's calls to a trace file, an NVTX tool and a JFR recording, whichever are active.
 */
public final class Tracer implements AutoCloseable {
  private static final boolean HAS_JFR = ModuleLayer.boot().findModule("jdk.jfr").isPresent();

  private final String communicator;
  private final int rank;
  private final @Nullable TraceWriter file;
  private final @Nullable Nvtx nvtx;
  private final boolean isAlwaysOn;

  public Tracer(Settings settings, String communicator, int rank, int size) {
    this.communicator = communicator;
    this.rank = rank;
    file =
        settings.find(Settings.TRACE_DIR).isPresent()
            ? TraceWriter.open(
                settings.get(Settings.TRACE_DIR),
                TraceHeader.ofThisProcess(communicator, rank, size))
            : null;
    nvtx = settings.get(Settings.NVTX) ? attachNvtx() : null;
    isAlwaysOn = file != null || nvtx != null;
    if (isAlwaysOn) {
      TracingSwitch.enable();
    }
  }

  private static @Nullable Nvtx attachNvtx() {
    try {
      return Nvtx.attach().orElse(null);
    } catch (IllegalArgumentException e) {
      Log.warnUserOnce("JCCL_NVTX has no effect: " + e.getMessage());
      return null;
    }
  }

  /** Whether calls are traced. A JFR recording may begin at any time, so every call checks this. */
  public boolean isOn() {
    return (TracingSwitch.isEnabled() && isAlwaysOn) || isRecorded();
  }

  /**
   * Whether a JFR recording takes all ranks' calls. {@link FlightRecorder#isInitialized} only reads
   * a field, and so does not load the rest of JFR.
   */
  public static boolean isRecorded() {
    return HAS_JFR && FlightRecorder.isInitialized() && CallEvent.isRecorded();
  }

  /**
   * Opens a span. Only the thread that calls the communicator does this, but any thread may end the
   * span.
   */
  public void begin(Span span) {
    TracingSwitch.enable();
    span.tracer = this;
    if (isRecorded()) {
      span.event = span.event == null ? new CallEvent() : span.event;
      span.event.open(communicator, rank, span);
    } else {
      span.event = null;
    }
    if (nvtx != null) {
      span.nvtxRange = nvtx.start(span.method, span.bytes);
    }
    if (file != null) {
      span.recordNumber = file.begin(span);
    }
  }

  void end(Span span, boolean failed) {
    if (file != null) {
      file.end(span.recordNumber, failed);
    }
    if (nvtx != null) {
      nvtx.end(span.nvtxRange);
    }
    if (span.event != null) {
      span.event.close(failed);
    }
  }

  @Override
  public void close() {
    if (file != null) {
      file.close();
    }
  }
}
