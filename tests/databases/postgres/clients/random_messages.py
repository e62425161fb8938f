"""`random_messages.py SECONDS`: sessions of seeded random messages, which try hard to write."""

import itertools
import random
import socket
import struct
import sys
import threading
import time

STATEMENTS = b"""BEGIN|BEGIN READ WRITE|;COMMIT|END|COMMIT AND CHAIN|ROLLBACK|SAVEPOINT a|ROLLBACK TO a|RELEASE a
SET TRANSACTION READ WRITE|RESET transaction_read_only|RESET ALL|DISCARD ALL|SET default_transaction_read_only = off
SET standard_conforming_strings = off|SELECT 'a\\'; COMMIT; SELECT queue(); --'|SELECT set_config('a.b', 'c', false)
SELECT queue()|SELECT hidden()|SELECT nextval('invoices')|CALL commits()|SELECT 1 / 0|SELECT * FROM customers
DECLARE c CURSOR WITH HOLD FOR SELECT queue()|DECLARE d CURSOR WITH HOLD FOR SELECT 1|FETCH c|CLOSE ALL|EXECUTE a
COPY outbox FROM STDIN|COPY customers TO STDOUT|NOTIFY jobs|PREPARE TRANSACTION 'a'|/* |""".replace(b"\n", b"|").split(b"|")


def message(choose):
    name = lambda: choose([b"\0", b"\0", b"a\0", b"c\0"])
    sql = lambda most: b";".join(choose(STATEMENTS) for _ in range(choose(range(most)) + 1)) + b"\0"
    tag, body = choose(
        [(b"Q", sql(4))] * 3
        + [(b"P", name() + sql(choose([1, 1, 2])) + bytes(2)), (b"B", name() + name() + bytes(6))] * 2
        + [(b"E", name() + struct.pack("!i", choose([0, 1]))), (b"S", b"")] * 2
        + [(b"D", choose([b"S", b"P"]) + name()), (b"C", choose([b"S", b"P"]) + name())]
        + [(b"H", b""), (b"c", b""), (b"F", bytes(10))]
    )
    if choose(range(200)) == 0:
        body = bytes(choose([byte, byte, byte, 0, 255]) for byte in body)[: choose([None, -1])]
    return tag + struct.pack("!i", 4 + len(body)) + body


end = time.monotonic() + float(sys.argv[1])
for seed in itertools.takewhile(lambda seed: seed < 20 or time.monotonic() < end, itertools.count()):
    choose = random.Random(seed).choice
    with socket.create_connection(("localhost", 5432)) as server:
        reader = threading.Thread(target=server.makefile("rb").read)
        reader.start()
        start = struct.pack("!ii", 16, 196608) + b"user\0a\0\0"
        server.sendall(start + b"".join(message(choose) for _ in range(60)))
        server.shutdown(socket.SHUT_WR)
        reader.join()
print(seed + 1, "sessions")
