package io.jccl.net;

import io.jccl.JcclException;
import io.jccl.settings.Settings;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The listener at which ranks of different machines first meet. It holds a {@link Gathering} for
 * each invitation that it has been told of, and ends with the last of them.
 */
final class Root {
  private static final long TICK_MILLIS = 100;

  /** How long rank 0 stays for ranks that have not been told how the meeting ended. */
  static final long LINGER_NANOS = 2_000_000_000L;

  private static final Object LOCK = new Object();

  /** Serves all ids that this process has created and that are yet to be used. */
  private static @Nullable Root ofIds; // guarded by LOCK

  private final Map<String, Gathering> gatherings = new ConcurrentHashMap<>();
  private final Loop loop = new Loop("jccl-root", new Keeper());
  private final Door door;
  private boolean started; // guarded by LOCK

  private Root(Door door) {
    this.door = door;
  }

  /** Starts to serve the holders of a new id's secret, and says where they should call. */
  static Place serveId(Secret secret, @Nullable InetAddress proven, Settings settings) {
    synchronized (LOCK) {
      if (ofIds == null) {
        ofIds = new Root(Door.open(settings));
      }
      ofIds.serve(Invitation.ofCreator(secret, List.of()));
      return ofIds.door.place(proven);
    }
  }

  /** Whether this process created the id, and still serves it. */
  static boolean servesId(Invitation invitation) {
    synchronized (LOCK) {
      return ofIds != null && ofIds.gatherings.containsKey(invitation.door(Invitation.ROOT));
    }
  }

  /** Ends the service of an id that this process created, if it did. */
  static void dismissId(Invitation invitation, long lingerNanos) {
    Root root;
    synchronized (LOCK) {
      root = ofIds;
    }
    if (root != null) {
      root.dismiss(invitation, lingerNanos);
    }
  }

  /** Listens where the invitation says that rank 0 does. */
  static Root open(Invitation invitation, List<InetSocketAddress> addresses, Settings settings) {
    Root root = new Root(Door.open(addresses, settings));
    root.serve(invitation);
    return root;
  }

  /** How the process that runs this root reaches it. */
  List<InetSocketAddress> routes() {
    return door.place(null).routes();
  }

  @Nullable String turnedAway() {
    return door.turnedAway();
  }

  private void serve(Invitation invitation) {
    synchronized (LOCK) {
      gatherings.put(invitation.door(Invitation.ROOT), new Gathering(invitation.secret(), loop));
      if (!started) {
        started = true;
        door.watch(loop.selector, this::secret, new Hello("", Invitation.ROOT, 0, 0), this::admit);
        loop.start();
      }
    }
  }

  /** Sends away whoever is still here, and returns when they have been told. */
  void dismiss(Invitation invitation, long lingerNanos) {
    Gathering gathering = gatherings.get(invitation.door(Invitation.ROOT));
    if (gathering != null) {
      loop.execute(gathering::dismiss);
      gathering.awaitEnd(lingerNanos);
      retire(invitation.door(Invitation.ROOT));
    }
    if (gatherings.isEmpty()) {
      loop.stop();
    }
  }

  private void retire(String name) {
    synchronized (LOCK) {
      gatherings.remove(name);
      if (gatherings.isEmpty() && equals(ofIds)) {
        ofIds = null;
      }
    }
  }

  private @Nullable Secret secret(String name) {
    Gathering gathering = gatherings.get(name);
    return gathering == null ? null : gathering.secret();
  }

  private void admit(Hello hello, Connection connection) {
    Gathering gathering = gatherings.get(hello.door());
    if (gathering == null) {
      connection.close();
    } else {
      gathering.admit(hello, connection);
    }
  }

  private final class Keeper implements Loop.Owner {
    @Override
    public long tick() {
      JcclException shortage = door.pollShortage();
      boolean busy = shortage != null;
      for (Map.Entry<String, Gathering> entry : gatherings.entrySet()) {
        if (shortage != null) {
          entry.getValue().lack(shortage);
        }
        busy |= entry.getValue().isBusy();
        if (entry.getValue().tick()) {
          retire(entry.getKey());
        }
      }
      synchronized (LOCK) {
        if (gatherings.isEmpty()) {
          loop.stop();
        }
      }
      return busy ? TICK_MILLIS : 0;
    }

    @Override
    public void broke(Throwable cause) {
      gatherings.keySet().forEach(Root.this::retire); // the members see their connections end
    }
  }
}
