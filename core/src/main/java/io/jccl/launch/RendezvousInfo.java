package io.jccl.launch;

import io.jccl.net.Secret;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a launcher says about where its ranks can bootstrap. It is the same on all ranks.
 *
 * @param job distinguishes this job and attempt from the launcher's others; empty if the launcher
 *     gives no such name
 * @param hosts the names or addresses of rank 0's machine; empty if all ranks are on one machine,
 *     or if {@code NCCL_COMM_ID} gives the address
 * @param secret the secret that came through the launcher's key-value store, if any
 */
record RendezvousInfo(String job, List<String> hosts, @Nullable Secret secret) {
  RendezvousInfo(String job) {
    this(job, List.of(), null);
  }

  RendezvousInfo(String job, String host) {
    this(job, List.of(host), null);
  }
}
