ALTER TABLE wm_catalog.stream ADD on_error text, ADD id_columns name[], ADD id_types name[],
	ADD on_change text, ADD max_lag interval;
ALTER TABLE wm_catalog.stream_state ADD firm_watermark timestamptz, ADD expired bigint[],
	ADD ignored_changes_total bigint, ADD duplicate_total bigint, ADD forgotten_ids bigint[],
	ADD changes_total bigint, ADD backfills bigint[], ADD awaited_writers bigint[],
	ADD own_cuts bigint[], ADD published_early bigint[], ADD dormant_sources bigint[],
	ADD fronts bigint[];
ALTER TABLE wm_catalog.rollup ADD layouts bytea, ADD zone_rules bytea,
	ADD imported_before timestamptz, ADD longest_import bigint, ADD publish_every interval,
	ADD allowed_lateness interval, ADD count_partly_late boolean;
ALTER TABLE wm_catalog.session ADD layers bigint[];
ALTER TABLE wm_catalog.source ADD dormant bigint DEFAULT 0;
DROP INDEX wm_catalog.source_stream;
CREATE INDEX source_stream ON wm_catalog.source (stream_id, dormant);
ALTER TABLE wm_catalog.dead_letter ADD holds_id boolean, ADD shrinks integer[], ADD time_reading bigint DEFAULT 0;
ALTER TABLE wm_catalog.trigger ADD zone_rules bytea, ADD fire_on text,
	ALTER identity_columns DROP NOT NULL;

-- PostgreSQL lets nothing use a new label until it is committed, so no script may name it.
ALTER TYPE @extschema@.wm_verdict ADD VALUE 'duplicate';

