package io.jccl.peers;

import static io.jccl.peers.LocalPeerConnection.SHARED_STATE_KEY;
import static org.assertj.core.api.Assertions.assertThat;

import io.jccl.memory.Region;
import io.jccl.os.UnixSocket;
import io.jccl.peers.LocalPeers.PeerState;
import io.jccl.wait.Polling;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

@EnabledOnOs(OS.LINUX)
class LocalPeerConnectionTest {
  @Test
  void anAbandonedLockShowsADeathWhileTheSocketIsStillOpen() throws InterruptedException {
    String name = "jccl-test-" + UUID.randomUUID();
    try (UnixSocket listener = UnixSocket.listen(name, 1);
        Region state = Region.shared(4096);
        var peer = new LocalPeerConnection(UnixSocket.connect(name), LocalMessage::close);
        var watcher = new LocalPeerConnection(listener.accept(), LocalMessage::close)) {
      peer.offer(SHARED_STATE_KEY, state);
      watcher.read();
      watcher.checkLock();
      watcher.read();
      assertThat(watcher.peerState()).isEqualTo(PeerState.ALIVE);

      var lock = ProcessLiveness.atEndOf(state).lock();
      Thread.ofPlatform().start(lock::acquire).join();
      Polling.until(lock::isAbandoned); // Java's join returns just before the thread has exited
      watcher.checkLock();
      watcher.read();
      assertThat(watcher.peerState()).isEqualTo(PeerState.DEAD);
    }
  }
}
