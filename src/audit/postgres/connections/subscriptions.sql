SELECT 'subscription', subname,
    concat_ws(' ', to_jsonb(s) - 'oid' - 'subconninfo' - 'subtwophasestate',
        -- The server itself takes this from pending to enabled.
        'two_phase=' || (to_jsonb(s) ->> 'subtwophasestate' <> 'd'),
        ARRAY(SELECT srrelid::regclass::text FROM pg_subscription_rel WHERE srsubid = s.oid ORDER BY 1)),
    ARRAY['connection=' || subconninfo]
FROM pg_subscription s JOIN pg_database d ON d.oid = subdbid WHERE datname = current_database()
