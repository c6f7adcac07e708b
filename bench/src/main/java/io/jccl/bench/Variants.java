package io.jccl.bench;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.UniqueId;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Communicators of the same ranks with different settings, to compare those in one warm JVM. */
final class Variants implements AutoCloseable {
  private final Communicator first;
  private final Map<List<String>, Communicator> bySettings = new HashMap<>();

  Variants(Communicator first) {
    this.first = first;
    bySettings.put(List.of(), first);
  }

  /** All ranks must ask for the same, each setting as NAME=VALUE. */
  Communicator with(List<String> settings) {
    return bySettings.computeIfAbsent(settings, this::join);
  }

  private Communicator join(List<String> settings) {
    Config.Builder config = Config.builder();
    for (String setting : settings) {
      String[] nameAndValue = setting.split("=", 2);
      config.set(nameAndValue[0], nameAndValue[1]);
    }
    byte[] own = first.rank() == 0 ? UniqueId.create().toString().getBytes(US_ASCII) : null;
    UniqueId id = UniqueId.parse(new String(first.broadcastBytes(own, 0), US_ASCII));
    return Communicator.initRank(first.size(), id, first.rank(), config.build());
  }

  @Override
  public void close() {
    bySettings.values().forEach(Communicator::close);
  }
}
