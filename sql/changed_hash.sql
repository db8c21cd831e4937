-- Stored state outlives a change to the hash function of a key's type.
\getenv top PG_ABS_SRCDIR
\i :top/sql/include/stream.sql

-- Text that ignores case.
CREATE TYPE word;
CREATE FUNCTION word_in(cstring) RETURNS word LANGUAGE internal IMMUTABLE STRICT AS 'textin';
CREATE FUNCTION word_out(word) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'textout';
CREATE TYPE word (INPUT = word_in, OUTPUT = word_out, LIKE = text);
CREATE CAST (word AS text) WITHOUT FUNCTION;
CREATE FUNCTION word_cmp(a word, b word) RETURNS integer LANGUAGE sql IMMUTABLE STRICT
    RETURN bttextcmp(lower(a::text COLLATE "C"), lower(b::text));
CREATE FUNCTION word_lt(a word, b word) RETURNS boolean LANGUAGE sql IMMUTABLE STRICT RETURN word_cmp(a, b) < 0;
CREATE FUNCTION word_eq(a word, b word) RETURNS boolean LANGUAGE sql IMMUTABLE STRICT RETURN word_cmp(a, b) = 0;
CREATE FUNCTION word_gt(a word, b word) RETURNS boolean LANGUAGE sql IMMUTABLE STRICT RETURN word_cmp(a, b) > 0;
CREATE FUNCTION word_hash(a word) RETURNS integer LANGUAGE sql IMMUTABLE STRICT RETURN hashtext(lower(a::text));
CREATE OPERATOR < (LEFTARG = word, RIGHTARG = word, FUNCTION = word_lt);
CREATE OPERATOR = (LEFTARG = word, RIGHTARG = word, FUNCTION = word_eq, COMMUTATOR = =, HASHES, MERGES);
CREATE OPERATOR > (LEFTARG = word, RIGHTARG = word, FUNCTION = word_gt);
CREATE OPERATOR CLASS word_order DEFAULT FOR TYPE word USING btree
    AS OPERATOR 1 <, OPERATOR 3 =, OPERATOR 5 >, FUNCTION 1 word_cmp;
CREATE OPERATOR CLASS word_hashing DEFAULT FOR TYPE word USING hash AS OPERATOR 1 =, FUNCTION 1 word_hash;

CALL fresh(columns => 'ts timestamptz, key word, value integer');
CALL add_rollup('hops', $$size => '20 s', slide => '10 s'$$);
CALL add_rollup('visits', $$gap => '10 s'$$);
SELECT wm_create_rollup('words', 'SELECT count(DISTINCT key) AS n FROM events', size => '10 s');
CREATE PROCEDURE send(spelling text) LANGUAGE sql
    AS $$INSERT INTO events SELECT t(1), (spelling || i)::word, 1 FROM generate_series(1, 200) i$$;

-- Each window should have 200 rows, in which n is the number of calls of send().
CREATE FUNCTION sizes(suffix text) RETURNS TABLE (rollup text, rows bigint, n bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOREACH rollup IN ARRAY '{r, hops, visits, words}'::text[] LOOP
        RETURN QUERY EXECUTE format('SELECT $1, count(*), n FROM %I GROUP BY n ORDER BY n', rollup || suffix) USING rollup;
    END LOOP;
END $$;

-- Flushed events and unflushed ones, then another hash.
CALL send('word');
SELECT wm_flush('events', force => true);
CALL send('Word');
CREATE OR REPLACE FUNCTION word_hash(a word) RETURNS integer LANGUAGE sql IMMUTABLE STRICT
    RETURN hashtext(reverse(upper(a::text)));
SELECT * FROM sizes('_live');
CALL send('WORD');
SELECT * FROM sizes('_live');
SELECT wm_flush('events', force => true);
SELECT * FROM sizes('');

-- A change to the hash of only one key.
CREATE OR REPLACE FUNCTION word_hash(a word) RETURNS integer LANGUAGE sql IMMUTABLE STRICT
    RETURN CASE lower(a::text) WHEN 'word123' THEN 0 ELSE hashtext(reverse(upper(a::text))) END;
CALL send('wORD');
SELECT * FROM sizes('_live');
SELECT wm_flush('events', force => true);
SELECT * FROM sizes('');

-- The type loses its hash function. A new connection has no memory of it.
DROP OPERATOR FAMILY word_hashing USING hash;
\connect
SET search_path = scratch, public;
SET client_min_messages = warning;
SET watermark.fixed_clock = '2024-01-02 00:00Z';
CALL send('woRD');
SELECT wm_flush('events', force => true);
SELECT * FROM sizes('');
SELECT count(*) FROM letters;

DROP SCHEMA scratch CASCADE;
