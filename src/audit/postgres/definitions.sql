-- The kind, name and definition of everything in the database.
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
                    nullif(attcollation, 0)::regcollation, attacl, attoptions), ', ' ORDER BY attnum)
                FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped AND relkind <> 'S'),
            (SELECT (seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)::text
                FROM pg_sequence WHERE seqrelid = r.oid),
            (SELECT array_agg(inhparent::regclass ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = r.oid),
            (SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = r.oid),
            pg_get_partkeydef(r.oid), pg_get_expr(relpartbound, r.oid), relowner::regrole, relacl, reloptions,
            (relkind, relpersistence, relreplident, relispopulated, relrowsecurity, relforcerowsecurity))
    FROM relations r WHERE relkind NOT IN ('i', 'I')
    UNION ALL
    SELECT 'index', name, pg_get_indexdef(oid) FROM relations WHERE relkind IN ('i', 'I')
    UNION ALL
    SELECT 'constraint', concat(coalesce(name, contypid::regtype::text), '.', quote_ident(conname)),
        pg_get_constraintdef(k.oid)
    FROM pg_constraint k LEFT JOIN relations r ON r.oid = conrelid
    WHERE connamespace IN (SELECT oid FROM schemas)
    UNION ALL
    SELECT 'trigger', name || '.' || quote_ident(tgname), concat_ws(' ', pg_get_triggerdef(t.oid), tgenabled)
    FROM pg_trigger t JOIN relations r ON r.oid = tgrelid WHERE NOT tgisinternal OR tgenabled <> 'O'
    UNION ALL
    SELECT 'trigger', quote_ident(evtname), concat_ws(' ', evtevent, evtfoid::regproc, evtenabled, evttags)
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
        concat_ws(' ', CASE WHEN prokind <> 'a' THEN pg_get_functiondef(oid) END, proowner::regrole, proacl)
    FROM pg_proc WHERE pronamespace IN (SELECT oid FROM schemas)
    UNION ALL
    SELECT 'type', t.oid::regtype::text,
        concat_ws(' ', typtype, format_type(nullif(typbasetype, 0), typtypmod), typnotnull, typdefault,
            (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
            typowner::regrole, typacl)
    FROM pg_type t
    WHERE typnamespace IN (SELECT oid FROM schemas) AND typrelid = 0
        AND t.oid NOT IN (SELECT typarray FROM pg_type)
    UNION ALL
    SELECT 'extension', extname, extversion FROM pg_extension
    UNION ALL
    SELECT 'publication', pubname,
        (puballtables, pubinsert, pubupdate, pubdelete, pubtruncate,
            ARRAY(SELECT prrelid::regclass FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY 1))::text
    FROM pg_publication p
    UNION ALL
    SELECT 'server', srvname, srvoptions::text FROM pg_foreign_server
    UNION ALL
    SELECT 'default privileges', (pg_identify_object('pg_default_acl'::regclass, oid, 0)).identity, defaclacl::text
    FROM pg_default_acl
    UNION ALL
    -- Objects that initdb made have lower numbers.
    SELECT 'comment on', o.identity, description
    FROM pg_description, pg_identify_object(classoid, objoid, objsubid) o
    WHERE objoid >= 16384 AND coalesce(o.schema, '') !~ '^pg_temp'
    UNION ALL
    -- Whatever else a schema holds, such as operators and collations, by name alone.
    SELECT o.type, o.identity, ''
    FROM pg_depend, pg_identify_object(classid, objid, 0) o
    WHERE refclassid = 'pg_namespace'::regclass AND refobjid IN (SELECT oid FROM schemas)
        AND classid <> ALL ('{pg_class,pg_proc,pg_type,pg_extension,pg_default_acl}'::regclass[])
    UNION ALL
    SELECT 'setting', concat(split_part(setting, '=', 1), ' for ' || nullif(setrole, 0)::regrole), setting
    FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) setting
    WHERE datname = current_database()
    UNION ALL
    SELECT 'database', datname, concat_ws(' ', datdba::regrole, datacl, datconnlimit)
    FROM pg_database WHERE datname = current_database()
    UNION ALL
    -- Listed so that it can be left out.
    SELECT 'table', 'pg_largeobject', ''
    UNION ALL
    SELECT 'large object', oid::text, encode(sha256(lo_get(oid)), 'hex')
    FROM pg_largeobject_metadata WHERE 'pg_largeobject' <> ALL ($1)
) everything (kind, name, definition)
ORDER BY 1, 2, 3
