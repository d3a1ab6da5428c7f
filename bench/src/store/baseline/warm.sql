CREATE EXTENSION pg_prewarm;
SELECT pg_prewarm(name) FROM unnest('{nodes, nodes_pkey, nodes_by_path, edges_back}'::regclass[]) name;
SET plan_cache_mode = force_generic_plan;
