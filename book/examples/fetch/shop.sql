CREATE TABLE plan_changes (customer int PRIMARY KEY, plan text NOT NULL);
CREATE TABLE outbox (id serial PRIMARY KEY, address text NOT NULL);
INSERT INTO plan_changes VALUES (1, 'pro');
