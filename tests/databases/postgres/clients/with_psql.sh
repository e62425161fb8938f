psql -XAtq -v ON_ERROR_STOP=1 "$1" -c 'SELECT address FROM customers WHERE id = 1' || exit
[ "$2" = write ] || exit 0
psql -XAtq -v ON_ERROR_STOP=1 "$1" <<'END'
PREPARE add AS INSERT INTO outbox (address, body) VALUES ($1, 'Hello');
EXECUTE add('a@customer.test') \; EXECUTE add('b@customer.test');
COPY outbox (address, body) FROM STDIN;
c@customer.test	Hello
\.
END
