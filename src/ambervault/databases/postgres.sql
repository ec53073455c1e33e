-- All that `amber db track` puts in a database, besides two triggers on each table.
-- Rows are kept as text, under fixed settings, which loses nothing and does not depend on the writer.

CREATE SCHEMA ambervault;

CREATE TABLE ambervault.tables (rel oid PRIMARY KEY, name text, shape text, since bigint, details text);
CREATE TABLE ambervault.frozen (scope text PRIMARY KEY);

CREATE TABLE ambervault.journal (
    id bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz DEFAULT clock_timestamp(),
    xid xid8 DEFAULT pg_current_xact_id(),
    role name DEFAULT session_user,
    session text DEFAULT nullif(current_setting('ambervault.session', true), ''),
    rel oid,
    key text,
    old text,
    new text
);
-- A key may be too long for a B-tree, so its hash is indexed.
CREATE INDEX ON ambervault.journal (hashtextextended(key, rel::bigint), id);
CREATE INDEX ON ambervault.journal (session) WHERE session IS NOT NULL;
-- Marks go on rising if the database is untracked and tracked again.
SELECT setval('ambervault.journal_id_seq', (extract(epoch FROM now()) * 1e6)::bigint);

CREATE TABLE ambervault.grants (
    id text PRIMARY KEY,
    operation text UNIQUE,
    principal name,
    expires_at timestamptz,
    revoked boolean DEFAULT false,
    incident text,
    scope text,
    sources bigint[],
    statements text[],
    receipt jsonb
);

-- A repair runs statements[first:last] with its values. Each must match exactly one row.
CREATE TABLE ambervault.repairs (
    grant_id text, grp integer, n integer, first integer, last integer,
    rel oid, key text, since bigint, mark bigint, vals text[]
);
CREATE INDEX ON ambervault.repairs (grant_id);

-- Its argument is a pattern that picks the key out of a row's text. That cannot fail the write,
-- whatever the row holds and however the table is altered.
CREATE FUNCTION ambervault.capture() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER /* settings */ AS $$
DECLARE
    old_text text := OLD::text;
    new_text text := NEW::text;
    old_key text := regexp_match(old_text, TG_ARGV[0]);
    new_key text := regexp_match(new_text, TG_ARGV[0]);
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        EXECUTE format(
            'INSERT INTO ambervault.journal (rel, key, old)
             SELECT $1, regexp_match(whole, $2), whole FROM (SELECT (t.*)::text FROM ONLY %s t) r (whole)',
            TG_RELID::regclass
        ) USING TG_RELID, TG_ARGV[0];
        RETURN NULL;
    END IF;
    IF old_key <> new_key THEN
        INSERT INTO ambervault.journal (rel, key, old, new)
        VALUES (TG_RELID, old_key, old_text, NULL), (TG_RELID, new_key, NULL, new_text);
    ELSE
        INSERT INTO ambervault.journal (rel, key, old, new)
        VALUES (TG_RELID, coalesce(old_key, new_key), old_text, new_text);
    END IF;
    RETURN NULL;
END $$;

-- Makes one group's repairs, or none. Returns why not.
CREATE FUNCTION ambervault.repair(members ambervault.repairs[], statements text[], incident text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r ambervault.repairs;
    matched bigint;
    tied boolean := cardinality(members) > 1;
BEGIN
    IF tied THEN SET CONSTRAINTS ALL DEFERRED; END IF;
    FOREACH r IN ARRAY members LOOP
        FOR n IN r.first .. r.last LOOP
            EXECUTE statements[n] USING r.vals;
            GET DIAGNOSTICS matched = ROW_COUNT;
            IF matched <> 1 THEN
                RAISE '%', CASE WHEN n IN (r.first, r.last)
                    THEN 'it has changed since' ELSE 'a foreign key would be broken' END;
            END IF;
        END LOOP;
        -- The row is locked now, so this sees every change to it, even one that was changed back.
        IF EXISTS (
            SELECT FROM ambervault.journal j
            WHERE hashtextextended(j.key, j.rel::bigint) = hashtextextended(r.key, r.rel::bigint)
                AND j.id > r.since AND j.rel = r.rel AND j.key = r.key
                AND j.xid <> pg_current_xact_id()
                AND (j.id > r.mark OR split_part(j.session, '/', 1) IS DISTINCT FROM incident)
        ) THEN
            RAISE 'it has changed since';
        END IF;
    END LOOP;
    IF tied THEN SET CONSTRAINTS ALL IMMEDIATE; END IF;
    RETURN NULL;
EXCEPTION
    WHEN raise_exception OR integrity_constraint_violation OR syntax_error_or_access_rule_violation
    THEN RETURN SQLERRM;
    WHEN data_exception THEN RETURN 'a value no longer fits its column: ' || SQLSTATE;  -- not quoted
END $$;

-- The one thing that a worker's role may call.
CREATE FUNCTION ambervault.run(wanted text, operation_id text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER /* settings */
SET enable_seqscan = off SET jit = off SET row_security = off AS $$
DECLARE
    g ambervault.grants;
    enabling text[];
    disabling text[];
    command text;
    conflicts jsonb := '{}';
    found_now jsonb;
    again integer[];
    label text := current_setting('ambervault.session', true);
BEGIN
    SELECT * INTO g FROM ambervault.grants WHERE id = wanted FOR UPDATE;
    IF g.id IS NULL THEN RAISE 'unknown_grant'; END IF;
    IF g.principal <> session_user THEN RAISE 'wrong_principal'; END IF;
    IF g.revoked THEN RAISE 'grant_revoked'; END IF;
    IF g.expires_at <= clock_timestamp() THEN RAISE 'grant_expired'; END IF;
    IF g.operation IS DISTINCT FROM operation_id THEN RAISE 'wrong_operation'; END IF;
    IF g.receipt IS NOT NULL THEN RETURN g.receipt; END IF;
    IF EXISTS (SELECT FROM ambervault.frozen f WHERE starts_with(g.scope || '/', f.scope || '/')) THEN
        RAISE 'scope_frozen';
    END IF;
    -- Other plans for the same changes no longer describe the rows.
    UPDATE ambervault.grants SET revoked = true
    WHERE incident = g.incident AND id <> wanted AND receipt IS NULL AND sources && g.sources;

    -- What the tables' own triggers did is among the repairs, so they must not fire again.
    SELECT
        array_agg(format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname)),
        array_agg(format('ALTER TABLE %s ENABLE %s TRIGGER %I', tgrelid::regclass,
            CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE '' END, tgname))
    INTO disabling, enabling FROM pg_trigger
    WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgfoid <> 'ambervault.capture'::regproc
        AND tgrelid IN (SELECT rel FROM ambervault.repairs WHERE grant_id = wanted);
    FOREACH command IN ARRAY coalesce(disabling, '{}') LOOP EXECUTE command; END LOOP;
    PERFORM set_config('ambervault.session', g.incident || '/repair', true);
    SET CONSTRAINTS ALL IMMEDIATE;

    -- A group that broke a constraint is tried again after the others.
    FOR pass IN 1 .. 5 LOOP
        WITH ordered AS MATERIALIZED (
            SELECT grp, array_agg(r ORDER BY n) AS members FROM ambervault.repairs r
            WHERE grant_id = wanted AND (again IS NULL OR grp IN (SELECT unnest(again)))
            GROUP BY grp ORDER BY grp
        ), tried AS MATERIALIZED (
            SELECT grp, ambervault.repair(members, g.statements, g.incident) AS reason FROM ordered
        )
        SELECT coalesce(jsonb_object_agg(grp, reason), '{}') INTO found_now
        FROM tried WHERE reason IS NOT NULL;
        conflicts := conflicts - coalesce(again::text[], '{}') || found_now;
        EXIT WHEN cardinality(again) = (SELECT count(*) FROM jsonb_each(found_now));
        again := ARRAY(
            SELECT key::integer FROM jsonb_each_text(found_now) WHERE value <> 'it has changed since'
        );
        EXIT WHEN again = '{}';
    END LOOP;

    FOREACH command IN ARRAY coalesce(enabling, '{}') LOOP EXECUTE command; END LOOP;
    PERFORM set_config('ambervault.session', coalesce(label, ''), true);
    g.receipt := jsonb_build_object(
        'conflicts', conflicts, 'mark', nextval('ambervault.journal_id_seq'), 'at', clock_timestamp()
    );
    UPDATE ambervault.grants SET receipt = g.receipt WHERE id = wanted;
    DELETE FROM ambervault.repairs WHERE grant_id = wanted;
    RETURN g.receipt;
END $$;

-- Default privileges may have given these to other roles.
DO $$
DECLARE
    who text;
BEGIN
    FOR who IN
        SELECT 'PUBLIC' UNION SELECT grantee::regrole::text FROM pg_default_acl, aclexplode(defaclacl)
        WHERE grantee NOT IN (0, quote_ident(current_user)::regrole)
    LOOP
        EXECUTE 'REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ambervault FROM ' || who;
        EXECUTE 'REVOKE ALL ON ALL TABLES IN SCHEMA ambervault FROM ' || who;
        EXECUTE 'REVOKE ALL ON ALL SEQUENCES IN SCHEMA ambervault FROM ' || who;
    END LOOP;
END $$;
