package io.jccl.cli.logs;

import io.jccl.cli.explain.Line;
import io.jccl.cli.explain.LinkCapacity;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Tracks the RDMA ports that the NET subsystem's messages list, and which of them channels use. */
final class LoggedNics {
  private static final Pattern PORT = Pattern.compile("\\[(\\d{1,3})\\] .* speed=([1-9]\\d{0,6}) ");
  private static final Pattern USE = Pattern.compile("via NET/[^/]*/(\\d{1,3})");

  private record Port(int megabits, Line line) {}

  private final Map<Integer, Port> ports = new HashMap<>();
  private final BitSet used = new BitSet();

  void recordPort(LogMessage message) {
    Matcher port = PORT.matcher(message.text());
    if (port.find()) {
      ports.computeIfAbsent(
          Integer.valueOf(port.group(1)),
          _ -> new Port(Integer.parseInt(port.group(2)), message.quoted()));
    }
  }

  void recordUse(LogMessage message) {
    if (!ports.isEmpty() && !message.isInterleaved()) {
      message.find(USE).map(Integer::valueOf).ifPresent(used::set);
    }
  }

  void merge(LoggedNics other) {
    other.ports.forEach(ports::putIfAbsent);
    used.or(other.used);
  }

  Optional<LinkCapacity> capacity() {
    if (used.isEmpty() || !used.stream().allMatch(ports::containsKey)) {
      return Optional.empty();
    }
    var inUse = used.stream().mapToObj(ports::get).toList();
    return Optional.of(
        LinkCapacity.ofNics(inUse.stream().map(Port::megabits).toList(), inUse.getFirst().line()));
  }
}
