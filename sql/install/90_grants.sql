
-- An update leaves these as the administrator has set them.
GRANT SELECT ON @extschema@.wm_streams, @extschema@.wm_rollups, @extschema@.wm_sources,
	@extschema@.wm_triggers, @extschema@.wm_dead_letters, @extschema@.wm_workers,
	@extschema@.wm_panes, wm_catalog.metric, wm_catalog.definition TO PUBLIC;
