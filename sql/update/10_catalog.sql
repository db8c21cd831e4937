ALTER TABLE wm_catalog.stream ADD on_error text;
ALTER TABLE wm_catalog.stream_state ADD firm_watermark timestamptz, ADD expired bigint[],
	ADD ignored_changes_total bigint;
ALTER TABLE wm_catalog.rollup ADD layouts bytea, ADD zone_rules bytea,
	ADD imported_before timestamptz, ADD longest_import bigint;
ALTER TABLE wm_catalog.trigger ADD zone_rules bytea;

