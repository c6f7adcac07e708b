"""One end of a plain TCP connection, which times how long messages take to cross it.

usage: python stream_perf.py send|receive RECEIVING_HOST
Each line of standard input lists sizes. The receiver's answer has a line for each, with bytes and
microseconds from asking for a message to having it (median of 7 batches), and then "end".
"""

import socket
import statistics
import sys
import time

PORT = 19999
BATCHES = 7
CONNECT_SECONDS = 10


def connect(host: str) -> socket.socket:
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return socket.create_connection((host, PORT))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def messages_in_batch(size: int) -> int:
    return max(1, (1 << 20) // (size + 4096))


def send(link: socket.socket, message: bytearray) -> None:
    for _ in range(BATCHES * messages_in_batch(len(message))):
        link.recv(1)
        link.sendall(message)


def seconds_each(link: socket.socket, message: bytearray) -> float:
    count = messages_in_batch(len(message))
    start = time.perf_counter()
    for _ in range(count):
        link.sendall(b"?")
        if link.recv_into(message, 0, socket.MSG_WAITALL) < len(message):
            sys.exit("the sender has gone")
    return (time.perf_counter() - start) / count


def main() -> None:
    role, host = sys.argv[1:]
    link = connect(host) if role == "send" else socket.create_server((host, PORT)).accept()[0]
    for line in sys.stdin:
        for size in map(int, line.split()):
            message = bytearray(size)
            if role == "send":
                send(link, message)
            else:
                seconds = statistics.median(seconds_each(link, message) for _ in range(BATCHES))
                print(f"{size} {seconds * 1e6:.4f}")
        print("end", flush=True)


if __name__ == "__main__":
    main()
