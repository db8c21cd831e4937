
-- An update leaves these as the administrator has set them.
GRANT SELECT ON @extschema@.wm_streams, @extschema@.wm_rollups, @extschema@.wm_sources,
	@extschema@.wm_triggers, @extschema@.wm_dead_letters, @extschema@.wm_workers TO PUBLIC;
GRANT SELECT ON @extschema@.wm_panes TO PUBLIC;
GRANT SELECT ON wm_catalog.metric TO PUBLIC;
GRANT SELECT ON wm_catalog.definition TO PUBLIC;
