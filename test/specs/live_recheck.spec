# An UPDATE that joins a live view, and has waited for its row, keeps the view's row that it joined.

setup
{
	CREATE TABLE e (ts timestamptz, k integer);
	SELECT FROM wm_create_stream('e', 'ts', flush_interval => '0');
	SELECT FROM wm_create_rollup('r', 'SELECT k, count(*) AS n FROM e GROUP BY k', size => '1 h');
	INSERT INTO e SELECT '2024-01-01', unnest(ARRAY[1, 2, 2]);
	CREATE TABLE bill AS SELECT 1 AS k, 0::bigint AS total;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE e, r, bill CASCADE;
}

session other
setup { BEGIN; }
step add { UPDATE bill SET total = 100; }
step move { UPDATE bill SET k = 2; }
step commit { COMMIT; }

session biller
step charge { UPDATE bill b SET total = total + n FROM r_live l WHERE l.k = b.k RETURNING b.*; }
step look_up { UPDATE bill b SET total = (SELECT n FROM r_live l WHERE l.k = b.k) RETURNING b.*; }

permutation add charge commit
permutation move charge commit
permutation move look_up commit
