package io.jccl;

import io.jccl.settings.Settings;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The immutable configuration of one rank. Settings that are not set here come from the
 * environment.
 */
public final class Config {
  private final @Nullable CudaDevice device;
  private final Map<String, String> settings;

  private Config(Builder builder) {
    device = builder.device;
    settings = Map.copyOf(builder.settings);
  }

  /** {@return a builder with nothing set} */
  public static Builder builder() {
    return new Builder();
  }

  /** {@return the rank's GPU, if it has one} */
  public Optional<CudaDevice> device() {
    return Optional.ofNullable(device);
  }

  /** {@return the settings that override the environment, by name} */
  public Map<String, String> settings() {
    return settings;
  }

  /** Builds a {@link Config}. */
  public static final class Builder {
    private @Nullable CudaDevice device;
    private final Map<String, String> settings = new HashMap<>();

    private Builder() {}

    /**
     * Gives the rank a GPU. {@link Communicator#allocate} then allocates memory on that GPU. Calls
     * on host buffers still work.
     *
     * @param device the GPU, which several ranks may share
     * @return this builder
     */
    public Builder device(CudaDevice device) {
      if (device == null) {
        throw new IllegalArgumentException("device is null; expected CudaDevice.of(ordinal)");
      }
      this.device = device;
      return this;
    }

    /**
     * Sets {@code JCCL_TIMEOUT}, which limits how long a call may wait without making progress.
     *
     * @param timeout a positive duration. A century or more means no limit.
     * @return this builder
     */
    public Builder timeout(Duration timeout) {
      if (timeout == null) {
        throw new IllegalArgumentException("timeout is null; expected a positive duration");
      }
      BigDecimal seconds =
          BigDecimal.valueOf(timeout.toSeconds()).add(BigDecimal.valueOf(timeout.toNanosPart(), 9));
      return set(Settings.TIMEOUT.name(), seconds.stripTrailingZeros().toPlainString());
    }

    /**
     * Sets any setting that {@code jccl env} lists.
     *
     * @param name the environment variable's name, such as {@code NCCL_DEBUG}
     * @param value its value, written as in the environment
     * @return this builder
     */
    public Builder set(String name, String value) {
      Settings.validate(name, value);
      settings.put(name, value);
      return this;
    }

    /** {@return the configuration} */
    public Config build() {
      return new Config(this);
    }
  }
}
