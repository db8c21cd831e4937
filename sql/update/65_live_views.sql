-- A live view that is in use now is left for a flush to convert.
SELECT wm_catalog.convert_live_views();

