CREATE TABLE customers (
    id serial PRIMARY KEY,
    address text NOT NULL,
    plan text NOT NULL DEFAULT 'old'
);

CREATE TABLE outbox (
    id serial PRIMARY KEY,
    address text NOT NULL,
    body text NOT NULL
);
