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

/** Caches one device's memory registrations, each from a region's first use until it is freed. */
final class RegistrationCache implements AutoCloseable {
  private final RdmaDevice device;
  private final Map<Region, Optional<Registration>> registrations = new ConcurrentHashMap<>();
  private final Consumer<Region> deregister = this::deregister;

  RegistrationCache(RdmaDevice device) {
    this.device = device;
  }

  /**
   * Returns a region's registration, which is attempted only once. If the device refuses, this
   * tells {@code warn} and returns null.
   */
  @Nullable Registration find(Region region, Consumer<String> warn) {
    Optional<Registration> found = registrations.get(region);
    if (found == null) {
      if (region.isOnGpu()) {
        throw new IllegalStateException(
            "a link was given GPU memory that its port has not registered");
      }
      try {
        long bytes = region.memory().byteSize();
        found = Optional.of(device.register(region.address(), bytes, region.allowsRdmaWrites()));
      } catch (JcclException e) {
        warn.accept(e.getMessage() + ". Buffers that cannot be registered are copied instead");
        found = Optional.empty();
      }
      put(region, found);
    }
    return found.orElse(null);
  }

  /** Returns the registration of a region that was {@linkplain #add added}. */
  Registration get(Region region) {
    return registrations.getOrDefault(region, Optional.empty()).orElseThrow();
  }

  boolean contains(Region region) {
    return registrations.containsKey(region);
  }

  /** Takes ownership of a registration that the caller made. */
  void add(Region region, Registration registration) {
    put(region, Optional.of(registration));
  }

  private void put(Region region, Optional<Registration> registration) {
    registrations.put(region, registration);
    region.subscribe(deregister);
  }

  /** Deregisters a region. Another thread may free a region while the device is being closed. */
  private synchronized void deregister(Region region) {
    region.unsubscribe(deregister);
    registrations.getOrDefault(region, Optional.empty()).ifPresent(Registration::close);
    registrations.remove(region);
  }

  @Override
  public synchronized void close() {
    registrations.keySet().forEach(deregister);
  }
}
