package io.jccl.trace;

import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.EventType;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.Threshold;

/**
 * The JFR event for a call. Loading this class loads JFR, so {@link Tracer} only does so once JFR
 * is initialized.
 */
@Name("io.jccl.Call")
@Label("Call")
@Category("jccl")
@Description("A collective or transfer, from when it was made until it ended or was enqueued")
@Threshold("1 ms")
@SuppressWarnings("UnusedVariable") // JFR reads the fields
final class CallEvent extends Event {
  private static final EventType TYPE = EventType.getEventType(CallEvent.class);

  @Label("Communicator")
  private String communicator = "";

  @Label("Rank")
  private int rank;

  @Label("Method")
  private String method = "";

  @Label("Number")
  @Description("Sequence number among collectives, or among transfers of one peer and direction")
  private long number;

  @Label("Bytes")
  @DataAmount
  private long bytes;

  @Label("Root or Peer")
  private int peer;

  @Label("Way")
  private String way = "";

  @Label("Failed")
  private boolean failed;

  static boolean isRecorded() {
    return TYPE.isEnabled();
  }

  void open(String communicator, int rank, Span span) {
    this.communicator = communicator;
    this.rank = rank;
    method = span.method;
    number = span.number;
    bytes = span.bytes;
    peer = span.peer;
    way = span.mode.name();
    begin();
  }

  void close(boolean failed) {
    this.failed = failed;
    end();
    commit();
  }
}
