-- Traces the latest file with the path $1 backwards. There is a row for each node, with the
-- edges into that node.
-- A node's reach is the last instant at which it has a causal path to that file.
WITH RECURSIVE walk (id, reach) AS (
    (SELECT id, 9223372036854775807 FROM nodes WHERE path = $1 ORDER BY id DESC LIMIT 1)
    UNION
    -- Of the ways in which one round comes to a node, the latest covers the others.
    SELECT step.cause, step.reach FROM (
        SELECT DISTINCT ON (e.cause) e.cause, least(e.end_ns, w.reach) AS reach
        FROM walk w JOIN edges e ON e.effect = w.id AND e.start_ns <= w.reach
        ORDER BY e.cause, reach DESC
    ) step
)
SELECT n.id, n.kind, n.label, n.path, n.pid, n.exe, n.argv, n.start_ns, n.end_ns, inputs.*
FROM (SELECT id, max(reach) AS reach FROM walk GROUP BY id) r
JOIN nodes n USING (id),
LATERAL (
    SELECT array_agg(cause) AS causes, array_agg(op::text) AS ops,
        array_agg(e.start_ns) AS starts, array_agg(e.end_ns) AS ends
    FROM edges e WHERE e.effect = r.id AND e.start_ns <= r.reach
) inputs
