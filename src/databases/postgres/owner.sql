-- Turns the login that has run the set-up into the one that tests get. It keeps all rights in its
-- own database, and loses those to the server. {owner} stands for its name.
DO $$
DECLARE
    used regrole;
BEGIN
    -- The roles to which the set-up has given something.
    FOR used IN
        SELECT DISTINCT r.oid FROM pg_shdepend JOIN pg_roles r ON r.oid = refobjid
        WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND NOT rolsuper AND rolname !~ '^pg_' AND NOT pg_has_role(r.oid, '{owner}', 'MEMBER')
    LOOP
        EXECUTE format('GRANT %s TO {owner}', used);
    END LOOP;
    GRANT pg_read_all_data, pg_write_all_data TO {owner};
    IF current_setting('server_version_num')::int >= 150000 THEN
        -- Fixtures switch foreign keys off with it.
        EXECUTE 'GRANT SET ON PARAMETER session_replication_role TO {owner}';
    END IF;
    ALTER ROLE {owner} NOSUPERUSER;
END $$
