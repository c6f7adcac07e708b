package io.jccl.cli.doctor;

import io.jccl.Communicator;
import io.jccl.cli.doctor.PairSchedule.Pair;
import io.jccl.peers.RankLayout;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * Measures the links of a communicator. Links that seem slow are measured again while all other
 * ranks are idle.
 */
final class LinkBenchmark {
  private static final int MAX_RETIMED_LINKS = 32;
  private static final int RETIME_PASSES = 2;

  private final Communicator comm;
  private final RecordExchange exchange;
  private final TransportDetector transports;
  private final RankLayout layout;
  private final LinkTimer timer;

  /**
   * The ranks that have already used a link within their machine. The next set is the same for
   * links between machines.
   */
  private final BitSet warmLocal = new BitSet();

  private final BitSet warmRemote = new BitSet();

  /** The measurements of the links from this rank, by peer. */
  private final Map<Integer, LinkMeasurement> links = new TreeMap<>();

  LinkBenchmark(Communicator comm, TransportDetector transports) {
    this.comm = comm;
    this.transports = transports;
    exchange = new RecordExchange(comm);
    layout = transports.peers().layout();
    timer = new LinkTimer(comm);
  }

  /** Returns all measurements on rank 0, and an empty list on the other ranks. */
  List<LinkMeasurement> run() {
    for (List<Pair> round : PairSchedule.rounds(layout)) {
      comm.barrier();
      for (Pair pair : round) {
        time(pair.one(), pair.other());
        time(pair.other(), pair.one());
      }
    }
    for (int pass = 0; pass < RETIME_PASSES; pass++) {
      retime();
    }
    return gather();
  }

  private void retime() {
    Pair[] suspects =
        new LinkExpectations(gather())
            .slowLinks().stream()
                .sorted(Comparator.comparingDouble(LinkMeasurement::gigabytesPerSecond))
                .limit(MAX_RETIMED_LINKS)
                .map(link -> new Pair(link.from(), link.to()))
                .toArray(Pair[]::new);
    for (Pair suspect : exchange.broadcast(suspects, Pair[].class)) {
      comm.barrier();
      time(suspect.one(), suspect.other());
    }
  }

  private void time(int from, int to) {
    BitSet warm = layout.areLocalPeers(from, to) ? warmLocal : warmRemote;
    if (comm.rank() == from) {
      boolean cold = !warm.get(from) || !warm.get(to);
      links.merge(to, transports.link(to, timer.time(to, cold)), LinkMeasurement::bestOf);
    } else if (comm.rank() == to) {
      timer.serve(from);
    }
    warm.set(from);
    warm.set(to);
  }

  private List<LinkMeasurement> gather() {
    return exchange
        .gather(links.values().toArray(LinkMeasurement[]::new), LinkMeasurement[].class)
        .stream()
        .flatMap(Stream::of)
        .toList();
  }
}
