-- The tables into which the generator's graph is copied.
-- Times are Unix nanoseconds, since timestamptz is too coarse to keep the order of events.
CREATE TYPE op AS ENUM ('read', 'write', 'receive', 'send', 'map', 'fork', 'exec', 'connect',
    'accept', 'create', 'truncate', 'unlink', 'run');

CREATE TABLE edges (start_ns bigint NOT NULL, end_ns bigint NOT NULL,
    cause integer NOT NULL, effect integer NOT NULL, op op NOT NULL);

-- A node is written when it begins, and its end is known only later.
CREATE TEMPORARY TABLE births (start_ns bigint, id integer NOT NULL, pid integer,
    kind text NOT NULL, label text NOT NULL, path text, exe text, argv text[]) ON COMMIT DROP;
CREATE TEMPORARY TABLE ends (end_ns bigint NOT NULL, id integer NOT NULL) ON COMMIT DROP;
