-- The kind, name and definition of most things in the database.
SELECT kind, regexp_replace(name, '^public\.', ''), coalesce(definition, '') FROM (
    SELECT 'schema', quote_ident(nspname) COLLATE "C", concat_ws(' ', nspowner::regrole, nspacl) COLLATE "C"
    FROM schemas
    UNION ALL
    SELECT
        CASE relkind WHEN 'v' THEN 'view' WHEN 'S' THEN 'sequence' WHEN 'c' THEN 'type' ELSE 'table' END,
        name,
        concat_ws(' ',
            CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(r.oid) END,
            (SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
                    CASE WHEN attnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid),
                    nullif(attidentity, ''), nullif(attgenerated, ''),
                    nullif(attcollation, 0)::regcollation, attacl,
                    -- Newer servers keep a stamp of their own among a column's options.
                    (SELECT array_agg(option) FROM unnest(attoptions) option WHERE option !~ '^pg_attver='),
                    'STORAGE ' || nullif(attstorage, typstorage)::text, 'STATISTICS ' || nullif(attstattarget, -1),
                    'COMPRESSION ' || nullif(attcompression, '')::text), ', ' ORDER BY attnum)
                FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped AND relkind <> 'S'),
            (SELECT (seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)::text
                FROM pg_sequence WHERE seqrelid = r.oid),
            (SELECT array_agg(inhparent::regclass ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = r.oid),
            (SELECT 'OWNED BY ' || min(pg_describe_object(refclassid, refobjid, refobjsubid)) FROM pg_depend
                WHERE relkind = 'S' AND (classid, objid, refclassid) = ('pg_class'::regclass, r.oid, 'pg_class'::regclass)),
            (SELECT 'USING ' || amname FROM pg_am WHERE oid = relam AND amname <> 'heap'),
            (SELECT 'TABLESPACE ' || spcname FROM pg_tablespace WHERE oid = reltablespace),
            (SELECT 'TOAST ' || toast.reloptions::text FROM pg_class toast WHERE toast.oid = r.reltoastrelid),
            'OF ' || nullif(reloftype, 0)::regtype,
            pg_get_partkeydef(r.oid), pg_get_expr(relpartbound, r.oid), relowner::regrole, relacl, reloptions,
            (relkind, relpersistence, relreplident, relispopulated, relrowsecurity, relforcerowsecurity))
    FROM relations r WHERE relkind NOT IN ('i', 'I')
    UNION ALL
    SELECT 'index', name,
        concat_ws(' ', pg_get_indexdef(r.oid),
            CASE WHEN indisclustered THEN 'CLUSTER' END, CASE WHEN indisreplident THEN 'REPLICA IDENTITY' END,
            CASE WHEN NOT indisvalid THEN 'INVALID' END,
            (SELECT 'TABLESPACE ' || spcname FROM pg_tablespace WHERE oid = reltablespace),
            (SELECT 'OF ' || min(inhparent::regclass::text) FROM pg_inherits WHERE inhrelid = r.oid),
            (SELECT string_agg(attnum || ' STATISTICS ' || attstattarget, ', ' ORDER BY attnum)
                FROM pg_attribute WHERE attrelid = r.oid AND attstattarget >= 0))
    FROM relations r JOIN pg_index ON indexrelid = r.oid
    UNION ALL
    SELECT 'constraint', concat(coalesce(name, contypid::regtype::text), '.', quote_ident(conname)),
        pg_get_constraintdef(k.oid)
    FROM pg_constraint k LEFT JOIN relations r ON r.oid = conrelid
    WHERE connamespace IN (SELECT oid FROM schemas)
    UNION ALL
    SELECT 'trigger', name || '.' || quote_ident(tgname), concat_ws(' ', pg_get_triggerdef(t.oid), tgenabled)
    FROM pg_trigger t JOIN relations r ON r.oid = tgrelid WHERE NOT tgisinternal OR tgenabled <> 'O'
    UNION ALL
    SELECT 'trigger', quote_ident(evtname), concat_ws(' ', evtevent, evtfoid::regproc, evtenabled, evttags,
        evtowner::regrole)
    FROM pg_event_trigger
    UNION ALL
    SELECT 'rule', name || '.' || quote_ident(rulename), concat_ws(' ', pg_get_ruledef(w.oid), ev_enabled)
    FROM pg_rewrite w JOIN relations r ON r.oid = ev_class WHERE rulename <> '_RETURN'
    UNION ALL
    SELECT 'policy', name || '.' || quote_ident(polname),
        (polcmd, polpermissive, polroles, pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))::text
    FROM pg_policy JOIN relations r ON r.oid = polrelid
    UNION ALL
    SELECT 'function', oid::regprocedure::text,
        concat_ws(' ',
            CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) ELSE concat_ws(' ', prorettype::regtype, proparallel,
                (SELECT to_jsonb(a) FROM pg_aggregate a WHERE aggfnoid = p.oid)) END,
            proowner::regrole, proacl)
    FROM pg_proc p
    WHERE pronamespace IN (SELECT oid FROM schemas) OR (pronamespace = 'pg_catalog'::regnamespace AND oid >= 16384)
    UNION ALL
    -- Objects that initdb made have lower numbers. Of these, only the privileges are meant to change.
    SELECT 'privileges on', oid::regprocedure::text, proacl::text FROM pg_proc WHERE oid < 16384 AND proacl IS NOT NULL
    UNION ALL
    SELECT 'privileges on', oid::regclass::text, relacl::text FROM pg_class WHERE oid < 16384 AND relacl IS NOT NULL
    UNION ALL
    SELECT 'type', t.oid::regtype::text,
        concat_ws(' ', typtype, format_type(nullif(typbasetype, 0), typtypmod), typnotnull, typdefault,
            (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
            (SELECT to_jsonb(g) - 'rngtypid' - 'rngmultitypid' FROM pg_range g WHERE rngtypid = t.oid),
            nullif(typcollation, 0)::regcollation,
            CASE WHEN typtype = 'b' THEN
                (typinput, typoutput, typreceive, typsend, typmodin, typmodout, typanalyze, typsubscript, typstorage)::text
            END,
            typowner::regrole, typacl)
    FROM pg_type t
    WHERE typnamespace IN (SELECT oid FROM schemas) AND typrelid = 0
        AND t.oid NOT IN (SELECT typarray FROM pg_type)
    UNION ALL
    SELECT 'extension', extname,
        concat_ws(' ', extversion, extnamespace::regnamespace, extowner::regrole, extconfig::regclass[], extcondition,
            (SELECT 'members #' || left(encode(sha256(convert_to(string_agg(member, ',' ORDER BY member), 'UTF8')), 'hex'), 16)
                FROM pg_depend, pg_describe_object(classid, objid, 0) member
                WHERE (refclassid, refobjid, deptype) = ('pg_extension'::regclass, e.oid, 'e')))
    FROM pg_extension e
    UNION ALL
    -- Not its position, which moves by itself. A subscriber makes slots of its own while it copies a table.
    SELECT 'replication slot', slot_name,
        concat_ws(' ', slot_type, plugin, 'two_phase=' || two_phase, 'failover=' || (to_jsonb(s) ->> 'failover'))
    FROM pg_replication_slots s
    WHERE NOT temporary AND coalesce(database = current_database(), true) AND slot_name !~ '^pg_\d+_sync_'
    UNION ALL
    SELECT 'replication origin', roname, '' FROM pg_replication_origin WHERE roname !~ '^pg_'
    UNION ALL
    SELECT 'security label on', o.identity, provider || ' ' || label
    FROM pg_seclabel, pg_identify_object(classoid, objoid, objsubid) o WHERE o.identity !~ '^pg_temp'
    UNION ALL
    SELECT 'default privileges', (pg_identify_object('pg_default_acl'::regclass, oid, 0)).identity, defaclacl::text
    FROM pg_default_acl
    UNION ALL
    SELECT 'comment on', o.identity, description
    FROM pg_description, pg_identify_object(classoid, objoid, objsubid) o
    WHERE (objoid >= 16384 OR classoid = 'pg_namespace'::regclass) AND coalesce(o.schema, '') !~ '^pg_temp'
    UNION ALL
    -- Whatever else a schema holds, such as its place in a publication, by name alone.
    SELECT o.type, o.identity, ''
    FROM pg_depend, pg_identify_object(classid, objid, 0) o
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid IN (SELECT oid FROM schemas)
        AND classid <> ALL ('{pg_class,pg_proc,pg_type,pg_extension,pg_default_acl,pg_statistic_ext}'::regclass[])
    UNION ALL
    SELECT 'setting', concat(split_part(setting, '=', 1), ' for ' || nullif(setrole, 0)::regrole), setting
    FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) setting
    WHERE datname = current_database()
    UNION ALL
    SELECT 'database', datname,
        concat_ws(' ', datdba::regrole, datacl, datconnlimit, datistemplate, shobj_description(oid, 'pg_database'))
    FROM pg_database WHERE datname = current_database()
    UNION ALL
    -- Listed so that it can be left out.
    SELECT 'table', 'pg_largeobject', ''
) everything (kind, name, definition)
ORDER BY 1, 2, 3
