-- What the other queries start from. $1 holds the names that are left out.
WITH schemas AS (
    SELECT * FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), relations AS (
    SELECT c.*, regexp_replace(c.oid::regclass::text, '^public\.', '') AS name
    FROM pg_class c JOIN schemas n ON n.oid = c.relnamespace
), left_out_tables AS (
    SELECT oid FROM relations WHERE name = ANY ($1)
    UNION
    SELECT relid FROM relations r, pg_partition_tree(r.oid) WHERE name = ANY ($1)
), left_out AS (
    SELECT oid FROM left_out_tables
    UNION
    -- Their sequences move with them.
    SELECT objid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass
        AND refobjid IN (SELECT oid FROM left_out_tables)
)
