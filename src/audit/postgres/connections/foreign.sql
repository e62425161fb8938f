SELECT 'foreign-data wrapper', quote_ident(fdwname) COLLATE "C",
    concat_ws(' ', fdwhandler::regproc, fdwvalidator::regproc, fdwowner::regrole, fdwacl), fdwoptions
FROM pg_foreign_data_wrapper
UNION ALL
SELECT 'server', srvname, concat_ws(' ', fdwname, srvtype, srvversion, srvowner::regrole, srvacl), srvoptions
FROM pg_foreign_server JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw
UNION ALL
SELECT 'table', name, 'SERVER ' || srvname, ftoptions || ARRAY(
    SELECT attnum || '.' || unnest(attfdwoptions) FROM pg_attribute WHERE attrelid = r.oid)
FROM pg_foreign_table JOIN relations r ON r.oid = ftrelid JOIN pg_foreign_server s ON s.oid = ftserver
