-- Everything that holds rows or a counter.
SELECT
    r.oid,
    r.name,
    r.oid::regclass::text AS sql_name,
    r.relkind = 'S' AS is_sequence,
    row_security_active(r.oid) AS hides_rows,
    r.relpersistence = 'u' AND pg_is_in_recovery() AS is_elsewhere,
    -- Another kind of storage need not have pages, or keep to the rules of the heap.
    CASE WHEN r.relam = (SELECT oid FROM pg_am WHERE amname = 'heap')
        THEN pg_relation_size(r.oid) / current_setting('block_size')::int
    END AS pages,
    concat_ws(' ', pg_postmaster_start_time(),
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        r.oid, r.relfilenode, c.layout) AS identity,
    coalesce(c.names, '{}') AS columns,
    coalesce(c.outputs, '{}') AS outputs,
    ARRAY(
        SELECT a.attname::text
        FROM pg_constraint k, unnest(k.conkey) WITH ORDINALITY AS u (number, place), pg_attribute a
        WHERE k.conrelid = r.oid AND k.contype = 'p' AND a.attrelid = r.oid AND a.attnum = u.number
        ORDER BY u.place
    ) AS key
FROM relations r, LATERAL (
    SELECT
        array_agg(a.attname::text ORDER BY a.attnum) AS names,
        -- An enum's function refuses a domain over it, and the role may not be allowed to call another.
        array_agg(CASE WHEN t.typoutput <> 'enum_out'::regproc AND has_function_privilege(t.typoutput, 'EXECUTE')
            THEN t.typoutput::text ELSE '' END ORDER BY a.attnum) AS outputs,
        array_agg((a.attnum, a.attname, a.atttypid) ORDER BY a.attnum) AS layout
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped
) c
WHERE r.relkind IN ('r', 'm', 'S') AND r.relispopulated AND r.oid NOT IN (SELECT oid FROM left_out)
