ALTER TABLE wm_catalog.rollup ADD layouts bytea, ADD zone_rules bytea;

