ALTER TABLE wm_catalog.stream ADD on_error text, ADD id_columns name[], ADD id_types name[];
ALTER TABLE wm_catalog.stream_state ADD firm_watermark timestamptz, ADD expired bigint[],
	ADD ignored_changes_total bigint, ADD duplicate_total bigint, ADD forgotten_ids bigint[];
ALTER TABLE wm_catalog.rollup ADD layouts bytea, ADD zone_rules bytea,
	ADD imported_before timestamptz, ADD longest_import bigint;
ALTER TABLE wm_catalog.dead_letter ADD holds_id boolean;
ALTER TABLE wm_catalog.trigger ADD zone_rules bytea;

-- PostgreSQL lets nothing use a new label until it is committed, so no script may name it.
ALTER TYPE @extschema@.wm_verdict ADD VALUE 'duplicate';

