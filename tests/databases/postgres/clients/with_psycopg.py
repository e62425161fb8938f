import sys

import psycopg

url, mode = sys.argv[1:]
INSERT = "INSERT INTO outbox (address, body) VALUES (%s, 'Hello')"
with psycopg.connect(url) as connection:
    with connection.pipeline():
        found = connection.execute("SELECT address FROM customers WHERE id = %s", [1], prepare=True)
        connection.execute("SELECT 1")
    print(found.fetchone()[0])
    with connection.cursor().copy("COPY customers TO STDOUT") as copy:
        assert len(list(copy.rows())) == 1
    if mode == "write":
        connection.execute(INSERT, ["a@customer.test"], prepare=True)
        with connection.pipeline():
            connection.execute(INSERT, ["b@customer.test"])
        with connection.cursor().copy("COPY outbox (address, body) FROM STDIN") as copy:
            copy.write_row(["c@customer.test", "Hello"])
