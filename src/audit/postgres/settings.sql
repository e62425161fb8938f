-- No function of the database's own can stand in for one of the server's.
SET LOCAL search_path = pg_catalog;
-- An error, where a policy would hide rows.
SET LOCAL row_security = off;
SET LOCAL lock_timeout = '5s';
SET LOCAL statement_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = 0;
-- Values print exactly, and alike in both passes.
SET LOCAL extra_float_digits = 3;
SET LOCAL timezone = 'UTC';
SET LOCAL datestyle = 'ISO';
SET LOCAL intervalstyle = 'postgres';
SET LOCAL bytea_output = 'hex';
SET LOCAL quote_all_identifiers = off;
-- Each query is small, and these cost more than they save.
SET LOCAL jit = off;
SET LOCAL max_parallel_workers_per_gather = 0;
