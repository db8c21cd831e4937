SELECT wm_catalog.add_missing_triggers();

