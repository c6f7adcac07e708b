package io.jccl.rdma;

import io.jccl.JcclException;
import io.jccl.memory.Region;
import io.jccl.os.RdmaDevice;
import io.jccl.os.RdmaDevice.Registration;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** The regions that one device knows: each from its first use until it is freed. */
final class RegistrationCache implements AutoCloseable {
  private final RdmaDevice device;
  private final Map<Region, Optional<Registration>> known = new ConcurrentHashMap<>();
  private final Consumer<Region> forget = this::forget;

  RegistrationCache(RdmaDevice device) {
    this.device = device;
  }

  /** Null if the device refuses the region, of which {@code warn} is told. It is asked once. */
  @Nullable Registration find(Region region, Consumer<String> warn) {
    Optional<Registration> found = known.get(region);
    if (found == null) {
      try {
        long bytes = region.memory().byteSize();
        found = Optional.of(device.register(region.address(), bytes, region.isOpenToAdapters()));
      } catch (JcclException e) {
        warn.accept(e.getMessage() + ". Such buffers are copied on their way");
        found = Optional.empty();
      }
      keep(region, found);
    }
    return found.orElse(null);
  }

  /** That of a region which was {@linkplain #add added}. */
  Registration known(Region region) {
    return known.getOrDefault(region, Optional.empty()).orElseThrow();
  }

  /** Takes over a registration that was made otherwise. */
  void add(Region region, Registration registration) {
    keep(region, Optional.of(registration));
  }

  private void keep(Region region, Optional<Registration> registration) {
    known.put(region, registration);
    region.subscribe(forget);
  }

  /** Whoever frees a region may do so while the device is being closed. */
  private synchronized void forget(Region region) {
    region.unsubscribe(forget);
    known.getOrDefault(region, Optional.empty()).ifPresent(Registration::close);
    known.remove(region);
  }

  @Override
  public synchronized void close() {
    known.keySet().forEach(forget);
  }
}
