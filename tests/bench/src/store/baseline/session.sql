-- Prepares the connection that runs the traces: loads what they read, and fixes their plan.
CREATE EXTENSION pg_prewarm;
SELECT pg_prewarm(name) FROM unnest('{nodes, nodes_pkey, nodes_by_path, edges_back}'::regclass[]) name;
SET plan_cache_mode = force_generic_plan;

-- The planner cannot tell how small a recursive query's rounds are, and index probes are always best.
SET enable_seqscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
