package io.jccl.program;

import io.jccl.program.Port.Role;
import java.util.ArrayList;
import java.util.List;

/** Waits until all of its ports are ready, does its cells in order, and passes the messages on. */
public final class Step {
  private final boolean isOnce;
  final List<Port> ports = new ArrayList<>();
  final List<Cell> cells = new ArrayList<>();

  /** A step that is {@code once} runs in the last lap only. */
  Step(boolean isOnce) {
    this.isOnce = isOnce;
  }

  public boolean isOnce() {
    return isOnce;
  }

  /** Not to be changed. */
  public List<Port> ports() {
    return ports;
  }

  /** The index of a port, which is added, with an empty message, if it is new. */
  int open(int peer, Role role) {
    int index = indexOf(peer, role);
    if (index < 0) {
      ports.add(new Port(peer, role, 0));
    }
    return index < 0 ? ports.size() - 1 : index;
  }

  /** Lengthens the message at a port by a cell, and returns that. */
  Place extend(int peer, Role role) {
    int port = open(peer, role);
    int cell = ports.get(port).argument();
    ports.set(port, new Port(peer, role, cell + 1));
    return new Place(Place.Area.PORT, port, cell);
  }

  int indexOf(int peer, Role role) {
    for (int i = 0; i < ports.size(); i++) {
      if (ports.get(i).peer() == peer && ports.get(i).role() == role) {
        return i;
      }
    }
    return -1;
  }

  /** Does another step's work too. Where both use a port, its cells follow this one's. */
  void absorb(Step other) {
    other.ports.forEach(port -> open(port.peer(), port.role()));
    for (Cell cell : other.cells) {
      List<Place> sources = adopt(other, cell.sources());
      cells.add(new Cell(cell.mode(), cell.block(), sources, adopt(other, cell.targets())));
    }
  }

  private List<Place> adopt(Step other, List<Place> places) {
    List<Place> adopted = new ArrayList<>(places);
    adopted.replaceAll(
        place -> {
          if (place.area() != Place.Area.PORT) {
            return place;
          }
          Port port = other.ports.get(place.port());
          return extend(port.peer(), port.role());
        });
    return adopted;
  }
}
