-- Objects that need no words of their own. Each one's definition is its whole row in the catalog,
-- so a column that a later server adds is compared too.
SELECT o.type, regexp_replace(o.identity, '^public\.', ''), (entry - 'oid')::text FROM (
    SELECT tableoid, oid, to_jsonb(c) FROM pg_language c
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_tablespace c
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_ts_dict c
    UNION ALL SELECT tableoid, oid, to_jsonb(c) || jsonb_build_object('mappings', ARRAY(
            SELECT maptokentype || ' ' || mapdict::regdictionary FROM pg_ts_config_map
            WHERE mapcfg = c.oid ORDER BY maptokentype, mapseqno))
        FROM pg_ts_config c
    -- Version 14 has no filters, so they are read from JSON, where one is the tree of its expression.
    UNION ALL SELECT tableoid, oid, to_jsonb(c) || jsonb_build_object('tables', ARRAY(
            SELECT concat_ws(' ', prrelid::regclass, to_jsonb(r) ->> 'prattrs', 'WHERE #' || left(encode(sha256(
                convert_to(regexp_replace(to_jsonb(r) ->> 'prqual', ':location -?\d+', '', 'g'), 'UTF8')), 'hex'), 16))
            FROM pg_publication_rel r WHERE prpubid = c.oid ORDER BY 1))
        FROM pg_publication c
    -- Objects that initdb made have lower numbers.
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_am c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_amop c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_amproc c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_cast c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_collation c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_conversion c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_opclass c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_operator c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_opfamily c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_transform c
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_ts_parser c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) FROM pg_ts_template c WHERE oid >= 16384
    UNION ALL SELECT tableoid, oid, to_jsonb(c) - 'stxexprs' - 'stxrelid'
            || jsonb_build_object('definition', pg_get_statisticsobjdef(oid))
        FROM pg_statistic_ext c WHERE stxrelid IN (SELECT oid FROM relations)
) entries (catalog, oid, entry), pg_identify_object(catalog, oid, 0) o
WHERE o.identity !~ '\mpg_temp(_\d+)?\.'
ORDER BY 1, 2, 3
