-- See 12_public.sql.

CALL wm_catalog.open_to_public();
DROP PROCEDURE wm_catalog.open_to_public();
