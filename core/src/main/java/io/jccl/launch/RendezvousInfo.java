package io.jccl.launch;

import io.jccl.net.Secret;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a launcher tells of where its ranks can meet. It is the same on all ranks.
 *
 * @param job tells this job and attempt from the launcher's others; empty if it cannot
 * @param hosts the names or addresses of rank 0's machine; empty if that is everyone's, or if
 *     {@code NCCL_COMM_ID} says it
 * @param secret one that came through the launcher's store
 */
record RendezvousInfo(String job, List<String> hosts, @Nullable Secret secret) {
  RendezvousInfo(String job) {
    this(job, List.of(), null);
  }

  RendezvousInfo(String job, String host) {
    this(job, List.of(host), null);
  }
}
