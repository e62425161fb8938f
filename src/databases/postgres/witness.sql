-- Makes a template tell of its committed writes. Each is a notification on the channel dry_test,
-- which the server delivers exactly if the write commits. Its fields are: what, to which, a
-- message's payload, and the statement.
--
-- Tools do not list any of this: the functions are in pg_catalog, the triggers are internal, and the
-- event triggers belong to an extension.

ALTER FUNCTION pg_catalog.pg_notify(text, text) RENAME TO dry_test_notify;

CREATE FUNCTION pg_catalog.dry_test_tell(what text, name text, payload text DEFAULT '') RETURNS void
LANGUAGE plpgsql AS $$ BEGIN
    -- A notification holds less than 8,000 bytes.
    PERFORM dry_test_notify('dry_test', concat_ws(chr(31), what, left(name, 150),
        translate(left(coalesce(payload, ''), 300), chr(31), ' '), left(current_query(), 1500)));
END $$;

-- Nobody can listen on every channel, so this tells which was meant.
CREATE FUNCTION pg_catalog.pg_notify(text, text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    PERFORM dry_test_tell('NOTIFY', $1, $2);
    PERFORM dry_test_notify($1, $2);
END $$;

CREATE FUNCTION pg_catalog.dry_test_write() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    -- Once a statement is enough. The mark is rolled back along with the notification.
    mark text := 'dry_test.' || TG_OP || TG_RELID;
    moment text := extract(epoch FROM statement_timestamp());
BEGIN
    IF current_setting(mark, true) IS DISTINCT FROM moment THEN
        PERFORM set_config(mark, moment, true);
        PERFORM dry_test_tell(TG_OP, format('%I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME));
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION pg_catalog.dry_test_watch_tables() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
DECLARE
    unwatched regclass;
BEGIN
    FOR unwatched IN
        SELECT oid FROM pg_class c WHERE relkind = 'r' AND relpersistence <> 't' AND oid >= 16384
            AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'dry_test_rows')
    LOOP
        EXECUTE format('CREATE TRIGGER dry_test_rows AFTER INSERT OR UPDATE OR DELETE ON %s
            FOR EACH ROW EXECUTE FUNCTION dry_test_write()', unwatched);
        EXECUTE format('CREATE TRIGGER dry_test_truncate AFTER TRUNCATE ON %s
            EXECUTE FUNCTION dry_test_write()', unwatched);
        UPDATE pg_trigger SET tgisinternal = true, tgenabled = 'A'
        WHERE tgrelid = unwatched AND tgfoid = 'dry_test_write'::regproc;
    END LOOP;
END $$;

CREATE FUNCTION pg_catalog.dry_test_define() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        PERFORM dry_test_tell('DEFINE', object_identity) FROM pg_event_trigger_dropped_objects()
        WHERE original AND NOT is_temporary;
        RETURN;
    END IF;
    PERFORM dry_test_tell('DEFINE', coalesce(object_identity, 'privileges'))
    FROM pg_event_trigger_ddl_commands()
    WHERE schema_name IS DISTINCT FROM 'pg_temp' AND NOT in_extension
        AND coalesce(object_identity, '') !~ '^dry_test_| on pg_temp';
    IF TG_TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA') THEN
        PERFORM dry_test_watch_tables();
    END IF;
END $$;

SELECT pg_catalog.dry_test_watch_tables();
-- The set-up may have withheld this right from new functions.
GRANT EXECUTE ON FUNCTION pg_catalog.dry_test_tell, pg_catalog.pg_notify, pg_catalog.dry_test_watch_tables TO PUBLIC;

CREATE EVENT TRIGGER dry_test_defined ON ddl_command_end EXECUTE FUNCTION pg_catalog.dry_test_define();
CREATE EVENT TRIGGER dry_test_dropped ON sql_drop EXECUTE FUNCTION pg_catalog.dry_test_define();
ALTER EVENT TRIGGER dry_test_defined ENABLE ALWAYS;
ALTER EVENT TRIGGER dry_test_dropped ENABLE ALWAYS;
ALTER EXTENSION plpgsql ADD EVENT TRIGGER dry_test_defined;
ALTER EXTENSION plpgsql ADD EVENT TRIGGER dry_test_dropped;
