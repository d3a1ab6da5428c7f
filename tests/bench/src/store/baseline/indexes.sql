-- Runs after the rows are copied in: joins the starts and ends of nodes, and builds the indexes.
CREATE TABLE nodes AS
    SELECT start_ns, end_ns, id, pid, kind, label, path, exe, argv
    FROM births LEFT JOIN ends USING (id) ORDER BY id;
ALTER TABLE nodes ADD PRIMARY KEY (id);
CREATE INDEX nodes_by_path ON nodes (path, id) WHERE path IS NOT NULL;

-- A trace in either direction reads no row of the table itself.
CREATE INDEX edges_back ON edges (effect, start_ns) INCLUDE (end_ns, cause, op);
CREATE INDEX edges_forward ON edges (cause, end_ns) INCLUDE (start_ns, effect, op);
