package io.jccl.cli.trace;

import static java.util.Comparator.comparingInt;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toList;

import io.jccl.cli.text.Printable;
import java.util.List;
import java.util.TreeMap;

/**
 * The traces of one communicator.
 *
 * @param ranks the trace files that were found, in rank order
 * @param collectives the collectives that appear in all those files, each as a list with one call
 *     per file
 */
record CommunicatorTrace(List<TraceFile> ranks, List<List<TracedCall>> collectives) {
  static CommunicatorTrace of(List<TraceFile> files) {
    List<TraceFile> ranks =
        files.stream().sorted(comparingInt(file -> file.header().rank())).toList();
    for (int i = 1; i < ranks.size(); i++) {
      if (ranks.get(i - 1).header().rank() == ranks.get(i).header().rank()) {
        throw new IllegalArgumentException(
            Printable.of(
                "%s and %s are the same rank of the same communicator; expected one of them"
                    .formatted(ranks.get(i - 1).path(), ranks.get(i).path())));
      }
    }
    return new CommunicatorTrace(
        ranks,
        ranks.stream()
            .flatMap(rank -> rank.calls().stream())
            .filter(TracedCall::isCollective)
            .collect(groupingBy(call -> call.callRecord().number(), TreeMap::new, toList()))
            .values()
            .stream()
            .filter(collective -> collective.size() > 1 && collective.size() == ranks.size())
            .toList());
  }

  String name() {
    return Printable.of(ranks.getFirst().header().communicator());
  }

  int size() {
    return ranks.getFirst().header().size();
  }
}
