-- Incidents are grouped by root cause, and an analyst can split and merge them. The new columns of
-- existing rows are filled in by catalog/src/incidents/backfill.rs, because that needs their stories.

-- The title, root cause, hosts and severity. It is not maintained once the incident has been merged.
ALTER TABLE incidents ADD COLUMN document TEXT;
CREATE INDEX incidents_to_backfill ON incidents (id) WHERE document IS NULL AND merged_into IS NULL;

-- The root cause, hosts and severity that a matched alert contributes to its incident.
ALTER TABLE alerts ADD COLUMN summary TEXT;
-- Alerts with the same key belong together. An alert without one is grouped with no other.
ALTER TABLE alerts ADD COLUMN cause_key TEXT;
-- A new alert joins the incident of the alert that has its key and the lowest rank.
ALTER TABLE alerts ADD COLUMN key_rank BIGINT;
-- If this is 1, only an analyst can move the alert to another incident.
ALTER TABLE alerts ADD COLUMN pinned BIGINT NOT NULL DEFAULT 0;
-- The time at which the alert's incident or one of the four columns above was last set.
ALTER TABLE alerts ADD COLUMN grouped BIGINT NOT NULL DEFAULT 0;
CREATE INDEX alerts_by_cause ON alerts (cause_key, key_rank) WHERE cause_key IS NOT NULL;

DROP TABLE story_nodes;
