-- Amounts are millionths of a credit.

-- +goose Up
ALTER TABLE accounts ADD COLUMN role TEXT NOT NULL DEFAULT 'user';
ALTER TABLE accounts ADD COLUMN suspended BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE accounts ADD COLUMN quotas TEXT NOT NULL DEFAULT '{}';  -- a JSON object
ALTER TABLE accounts ADD COLUMN balance BIGINT NOT NULL DEFAULT 0;  -- the sum of its ledger
ALTER TABLE accounts ADD COLUMN granted BOOLEAN NOT NULL DEFAULT FALSE; -- it has had its starting credits
UPDATE accounts SET role = 'operator' WHERE id = 'admin';

-- A sandbox's token and a console session are keys too.
ALTER TABLE api_keys ADD COLUMN id TEXT NOT NULL DEFAULT '';
ALTER TABLE api_keys ADD COLUMN kind TEXT NOT NULL DEFAULT 'key';
ALTER TABLE api_keys ADD COLUMN hint TEXT NOT NULL DEFAULT '';
ALTER TABLE api_keys ADD COLUMN scope TEXT NOT NULL DEFAULT ''; -- a token's sandbox, or the key that began a session
ALTER TABLE api_keys ADD COLUMN used_at BIGINT;
ALTER TABLE api_keys ADD COLUMN rotated_at BIGINT;
UPDATE api_keys SET id = 'key_' || lower(hex(randomblob(8)));
CREATE UNIQUE INDEX api_keys_id ON api_keys (id);
CREATE INDEX api_keys_listed ON api_keys (owner, kind, created_at);
CREATE INDEX api_keys_scope ON api_keys (scope);

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL -- JSON
);
-- An installation that is upgraded deletes nothing until its operator says so.
INSERT INTO settings SELECT 'operator', '{"keep_sandboxes_days":0,"keep_timeline_days":0,"keep_audit_days":0}' WHERE EXISTS (SELECT 1 FROM accounts);

-- The meter. Sandboxes from before this are metered from now.
ALTER TABLE sandboxes ADD COLUMN cpu_millis INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN metered_at BIGINT;                    -- set while it runs: the ledger has its time up to here
ALTER TABLE sandboxes ADD COLUMN ran_micros BIGINT NOT NULL DEFAULT 0; -- before that
ALTER TABLE sandboxes ADD COLUMN hourly BIGINT NOT NULL DEFAULT 0;     -- its price since then
ALTER TABLE sandboxes ADD COLUMN cost BIGINT NOT NULL DEFAULT 0;
UPDATE sandboxes SET cpu_millis = CASE shape WHEN 's-0.25vcpu-512mb' THEN 250 WHEN 's-0.5vcpu-1gb' THEN 500 ELSE 1000 * vcpu END,
    metered_at = CASE status WHEN 'running' THEN CAST(unixepoch('subsec') * 1000000 AS BIGINT) END;

CREATE TABLE ledger (
    id           INTEGER PRIMARY KEY,
    owner        TEXT NOT NULL REFERENCES accounts (id),
    kind         TEXT NOT NULL,
    at           BIGINT NOT NULL,
    amount       BIGINT NOT NULL,
    sandbox_id   TEXT NOT NULL, -- it outlives that record
    sandbox_name TEXT NOT NULL,
    shape        TEXT NOT NULL,
    first_second BIGINT NOT NULL, -- of the sandbox's running time, from 0
    seconds      BIGINT NOT NULL,
    hourly       BIGINT NOT NULL,
    note         TEXT NOT NULL,
    request_key  TEXT NOT NULL
);
CREATE INDEX ledger_listed ON ledger (owner, id);
CREATE UNIQUE INDEX ledger_once ON ledger (sandbox_id, first_second) WHERE sandbox_id <> '';
CREATE UNIQUE INDEX ledger_request ON ledger (owner, request_key) WHERE request_key <> '';
-- +goose StatementBegin
CREATE TRIGGER ledger_no_update BEFORE UPDATE ON ledger BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER ledger_no_delete BEFORE DELETE ON ledger BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END;
-- +goose StatementEnd

-- Sums for each hour and each day, kept with what they sum, so that a report reads no history.
CREATE TABLE usage (
    owner       TEXT NOT NULL,
    bucket      TEXT NOT NULL,
    start       BIGINT NOT NULL,
    shape       TEXT NOT NULL,
    spawned     BIGINT NOT NULL DEFAULT 0,
    ended       BIGINT NOT NULL DEFAULT 0,
    seconds     BIGINT NOT NULL DEFAULT 0,
    cpu_millis  BIGINT NOT NULL DEFAULT 0, -- times seconds
    mem_mib     BIGINT NOT NULL DEFAULT 0, -- likewise
    cost        BIGINT NOT NULL DEFAULT 0,
    bytes_sent  BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (owner, bucket, start, shape)
) WITHOUT ROWID;
INSERT INTO usage (owner, bucket, start, shape, spawned, ended)
    WITH buckets (bucket, micros) AS (VALUES ('hour', 3600000000), ('day', 86400000000)),
    born AS (SELECT owner, shape, coalesce(running_at, paused_at) AS at, ended_at FROM sandboxes WHERE kind = 'user' AND coalesce(running_at, paused_at) IS NOT NULL),
    changes AS (SELECT owner, shape, at, 1 AS spawned FROM born UNION ALL SELECT owner, shape, ended_at, 0 FROM born WHERE ended_at IS NOT NULL)
    SELECT owner, bucket, at / micros * micros, shape, sum(spawned), sum(1 - spawned) FROM changes, buckets GROUP BY 1, 2, 3, 4;

-- A row that is not a change of status has none. A ref names one that is written again when it ends.
ALTER TABLE sandbox_events ADD COLUMN kind TEXT NOT NULL DEFAULT 'status';
ALTER TABLE sandbox_events ADD COLUMN subject TEXT NOT NULL DEFAULT '';
ALTER TABLE sandbox_events ADD COLUMN ending TEXT NOT NULL DEFAULT '{}'; -- a JSON object
ALTER TABLE sandbox_events ADD COLUMN ref TEXT NOT NULL DEFAULT '';
DROP INDEX sandbox_events_by_sandbox;
CREATE INDEX sandbox_events_listed ON sandbox_events (sandbox_id, at);
CREATE UNIQUE INDEX sandbox_events_ref ON sandbox_events (sandbox_id, ref) WHERE ref <> '';
CREATE INDEX sandbox_events_age ON sandbox_events (at) WHERE kind <> 'status';

CREATE TABLE audit (
    id         INTEGER PRIMARY KEY,
    at         BIGINT NOT NULL,
    owner      TEXT NOT NULL,
    actor      TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    action     TEXT NOT NULL,
    target     TEXT NOT NULL,
    detail     TEXT NOT NULL,
    status     INTEGER NOT NULL,
    address    TEXT NOT NULL,
    request_id TEXT NOT NULL
);
CREATE INDEX audit_listed ON audit (owner, id);
CREATE INDEX audit_age ON audit (at);

-- An index of users' ended sandboxes, which never change. Each has a row for each of its labels,
-- one for its name, whose key is empty, and one in which the value is empty too.
CREATE TABLE ended_tags (
    owner      TEXT NOT NULL,
    key        TEXT NOT NULL,
    value      TEXT NOT NULL,
    status     TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    PRIMARY KEY (owner, key, value, status, sandbox_id)
) WITHOUT ROWID;
-- The same as sets, which are quick to count and to intersect. An account's ended sandboxes have
-- serials from 1, and a row has a bit for each of a block of 2,048. The functions bit and flip are in ended.go.
CREATE TABLE ended_sets (
    owner   TEXT NOT NULL,
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    status  TEXT NOT NULL,
    block   BIGINT NOT NULL,
    count   BIGINT NOT NULL,
    members BLOB NOT NULL,
    PRIMARY KEY (owner, key, value, status, block)
) WITHOUT ROWID;
ALTER TABLE accounts ADD COLUMN ended BIGINT NOT NULL DEFAULT 0; -- the last serial
ALTER TABLE sandboxes ADD COLUMN serial BIGINT NOT NULL DEFAULT 0;
UPDATE sandboxes SET serial = place FROM (
    SELECT id, row_number() OVER (PARTITION BY owner ORDER BY ended_at) AS place FROM sandboxes WHERE kind = 'user' AND ended_at IS NOT NULL
) AS ended WHERE sandboxes.id = ended.id;
CREATE UNIQUE INDEX sandboxes_serial ON sandboxes (owner, serial) WHERE serial > 0;
UPDATE accounts SET ended = (SELECT count(*) FROM sandboxes WHERE owner = accounts.id AND serial > 0);
INSERT INTO ended_tags
    WITH ended AS (SELECT * FROM sandboxes WHERE kind = 'user' AND ended_at IS NOT NULL)
    SELECT owner, '', '', status, id FROM ended
    UNION ALL SELECT owner, '', name, status, id FROM ended
    UNION ALL SELECT owner, label.key, label.value, status, ended.id FROM ended, json_each(labels) AS label WHERE label.key IS NOT NULL;
INSERT INTO ended_sets
    SELECT tags.owner, key, value, tags.status, serial / 2048, 1, bit(serial % 2048) FROM ended_tags AS tags JOIN sandboxes ON id = sandbox_id WHERE TRUE
    ON CONFLICT (owner, key, value, status, block) DO UPDATE SET count = count + 1, members = flip(members, excluded.members);
DROP INDEX sandboxes_listed;
CREATE INDEX sandboxes_ended ON sandboxes (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX sandboxes_forks ON sandboxes (forked_from, id) WHERE forked_from <> '';
