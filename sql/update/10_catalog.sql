ALTER TABLE wm_catalog.rollup ADD layouts bytea, ADD zone_rules bytea;
ALTER TABLE wm_catalog.trigger ADD zone_rules bytea;

