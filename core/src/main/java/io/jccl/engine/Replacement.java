package io.jccl.engine;

import io.jccl.Communicator;
import io.jccl.Config;
import io.jccl.JcclException;
import io.jccl.bootstrap.UniqueIdCodec;
import io.jccl.launch.Escort;
import io.jccl.launch.Lobby;
import io.jccl.launch.Ticket;
import io.jccl.os.Errors;
import io.jccl.settings.Settings;
import org.jspecify.annotations.Nullable;

/**
 * The init of a process that replaces a rank: the other side of an {@link Admission}. If another
 * rank spoils one, it goes back to the lobby and waits for the next.
 */
final class Replacement {
  private final Config config;
  private final Settings settings;
  private final long deadline;

  Replacement(Config config, Settings settings) {
    this.config = config;
    this.settings = settings;
    deadline = System.nanoTime() + settings.get(Settings.TIMEOUT).toNanos();
  }

  Communicator join(int seat) {
    Lobby lobby =
        Lobby.of(settings)
            .orElseThrow(
                () -> Errors.usage("JCCL_REPLACEMENT is set, but not by jccl run --restart"));
    while (true) {
      try (Escort escort = lobby.await(seat, deadline)) {
        Communicator joined = follow(escort);
        if (joined != null) {
          lobby.admitted(settings.get(Settings.REPLACEMENT)).ring();
          return joined;
        }
      }
    }
  }

  private @Nullable Communicator follow(Escort escort) {
    Ticket ticket = escort.awaitTicket(deadline);
    Communicator joined = ticket == null ? null : init(ticket, escort);
    if (joined == null || escort.awaitWelcome(deadline)) {
      return joined;
    }
    joined.close();
    return null;
  }

  private @Nullable Communicator init(Ticket ticket, Escort escort) {
    Membership membership =
        Membership.of(UniqueIdCodec.handle(ticket.id(), settings), ticket.size(), config, settings);
    try {
      return Communicators.join(membership, ticket.rank(), () -> escort.check(Admission.HOST));
    } catch (JcclException e) {
      if (Errors.isRemote(e) || escort.isBroken()) {
        return null;
      }
      throw e;
    }
  }
}
