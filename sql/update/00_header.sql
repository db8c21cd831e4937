\echo Use "ALTER EXTENSION watermark UPDATE" to load this file. \quit

-- The library works with the tables both before and after this script: see src/storage/table.h.
-- A column that is added here is NULL in the rows that 0.1.0 wrote, as it is when a dump of 0.1.0
-- is restored. So nothing is converted here, and no packed state is rewritten.

SELECT wm_catalog.require_preload();

