SELECT 'user mapping', v.usename || ' on ' || v.srvname, NULL, m.umoptions
FROM pg_user_mapping m JOIN pg_user_mappings v ON v.umid = m.oid
