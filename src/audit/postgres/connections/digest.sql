-- Any option may hold a password, so all but the plainest leave the server only as a digest, which
-- $2 salts. The rows come from one of the three queries beside this.
SELECT kind, name, concat_ws(' ', definition, (
    SELECT string_agg(
        CASE WHEN key IN ('host', 'port', 'user', 'schema_name', 'table_name', 'column_name') THEN option
            ELSE key || ' #' || left(encode(sha256(convert_to($2 || option, 'UTF8')), 'hex'), 16)
        END, ', ' ORDER BY key)
    FROM unnest(options) option, split_part(option, '=', 1) key
)) FROM (
{rows}
) everything (kind, name, definition, options)
