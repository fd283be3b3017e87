-- Pipe it to `mariadb` or `mysql` as an administrator, without --force. It can be run again.
-- The account loses every privilege and role, and gets SELECT on what the policy lists. Other accounts and
-- PUBLIC keep theirs. The views of `rows` and `masks` run with the rights of whoever runs this.
SET NAMES utf8mb4 COLLATE utf8mb4_bin;
SET SESSION sql_mode = 'NO_ENGINE_SUBSTITUTION', group_concat_max_len = 33554432, sql_quote_show_create = 1;
DROP DATABASE IF EXISTS {home};
CREATE DATABASE {home} CHARSET utf8mb4 COLLATE utf8mb4_bin;
USE {home};

CREATE TABLE `sluis$secret`(id INT PRIMARY KEY, inner_key VARBINARY(64), outer_key VARBINARY(64), digest TEXT, seal TEXT);
CREATE TABLE `sluis$ruled`(t VARCHAR(64) PRIMARY KEY);
-- The column '' stands for all.
CREATE TABLE `sluis$listed`(t VARCHAR(64), c VARCHAR(64));
CREATE TABLE `sluis$queried`(t VARCHAR(64));
CREATE TABLE `sluis$masks`(t VARCHAR(64), c VARCHAR(64), mask TEXT);
CREATE TABLE `sluis$steps`(n SERIAL PRIMARY KEY, step LONGTEXT);
-- Copies of the catalog, in one collation.
CREATE TABLE `sluis$tables`(t VARCHAR(64) PRIMARY KEY, kind TEXT, remark TEXT);
INSERT INTO `sluis$tables` SELECT TABLE_NAME, TABLE_TYPE, TABLE_COMMENT FROM information_schema.TABLES WHERE TABLE_SCHEMA = {name};
CREATE TABLE `sluis$columns`(t VARCHAR(64), c VARCHAR(64), place INT, kind TEXT, is_key BOOL, formula LONGTEXT, remark TEXT,
  full_kind LONGTEXT, PRIMARY KEY (t, c));
INSERT INTO `sluis$columns` SELECT TABLE_NAME, COLUMN_NAME, ORDINAL_POSITION, DATA_TYPE, COLUMN_KEY = 'PRI', GENERATION_EXPRESSION,
  COLUMN_COMMENT, COLUMN_TYPE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {name};
CREATE TABLE `sluis$others`(s VARCHAR(64) PRIMARY KEY);
INSERT INTO `sluis$others` SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME <> {name};
CREATE TABLE `sluis$accounts`(account TEXT, is_administrator BOOL);
INSERT INTO `sluis$accounts` SELECT CONCAT(QUOTE(CONVERT(User USING utf8mb4)), '@', QUOTE(CONVERT(Host USING utf8mb4))),
  ASCII(CONCAT(Super_priv)) = ASCII('Y') OR ASCII(CONCAT(Create_user_priv)) = ASCII('Y') FROM mysql.user WHERE User = {user};
CREATE VIEW `sluis$shown` AS SELECT a.*, (SELECT mask FROM `sluis$masks` m WHERE m.t = a.t AND LOWER(m.c) = LOWER(a.c)) AS mask
  FROM `sluis$columns` a WHERE NOT EXISTS (SELECT 1 FROM `sluis$listed`)
  OR EXISTS (SELECT 1 FROM `sluis$listed` l WHERE l.t = a.t AND LOWER(l.c) IN ('', LOWER(a.c)));

DELIMITER //
CREATE FUNCTION quoted(name TEXT) RETURNS TEXT DETERMINISTIC NO SQL RETURN CONCAT('`', REPLACE(name, '`', '``'), '`')//

-- The gateway puts each attribute in a variable. A view can't read one, and a function can.
CREATE FUNCTION required(given LONGTEXT) RETURNS LONGTEXT DETERMINISTIC NO SQL BEGIN
  IF given IS NULL THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'An attribute is missing.'; END IF;
  RETURN given;
END//
CREATE FUNCTION as_boolean(given TEXT) RETURNS BOOL DETERMINISTIC NO SQL BEGIN
  IF LOWER(given) IN ('1', 't', 'true', 'y', 'yes', 'on') THEN RETURN TRUE; END IF;
  IF LOWER(given) IN ('0', 'f', 'false', 'n', 'no', 'off') THEN RETURN FALSE; END IF;
  SIGNAL SQLSTATE '22018' SET MESSAGE_TEXT = 'An attribute does not fit its type.';
END//
CREATE FUNCTION as_number(given TEXT) RETURNS DECIMAL(65, 30) DETERMINISTIC NO SQL BEGIN
  IF given REGEXP '^-?[0-9]+([.][0-9]+)?$' AND LENGTH(given) <= 32 THEN RETURN given; END IF;
  IF given IN ('true', 'false') THEN RETURN given = 'true'; END IF;
  SIGNAL SQLSTATE '22018' SET MESSAGE_TEXT = 'An attribute does not fit its type.';
END//
CREATE FUNCTION as_date(given TEXT) RETURNS DATETIME(6) DETERMINISTIC NO SQL BEGIN
  IF given REGEXP '^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])([ T]([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}([.][0-9]{1,6})?)?$'
    AND LEFT(given, 10) <= CONCAT(LAST_DAY(CONCAT(LEFT(given, 8), '01'))) COLLATE utf8mb4_bin THEN RETURN given; END IF;
  SIGNAL SQLSTATE '22018' SET MESSAGE_TEXT = 'An attribute does not fit its type.';
END//
CREATE FUNCTION as_time(given TEXT) RETURNS TIME(6) DETERMINISTIC NO SQL BEGIN
  IF given REGEXP '^-?[0-7]?[0-9]{1,2}:[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?$' THEN RETURN given; END IF;
  SIGNAL SQLSTATE '22018' SET MESSAGE_TEXT = 'An attribute does not fit its type.';
END//
-- Text is compared exactly, since a column's collation may take two people's names for one.
CREATE FUNCTION typed(attribute TEXT, type_name TEXT) RETURNS TEXT DETERMINISTIC NO SQL RETURN IF(type_name IN ('', 'text'),
  CONCAT('(', attribute, ' COLLATE utf8mb4_bin)'), CONCAT('{home}.as_', type_name, '(', attribute, ')'))//
-- The type of the columns with this name, in the table and in those that the condition mentions. It must be the one that is
-- known so far, unless that is ''. Another database may have a column of the same name and any type.
CREATE FUNCTION type_beside(known TEXT, ruled TEXT, compared TEXT, rule LONGTEXT) RETURNS TEXT READS SQL DATA BEGIN
  DECLARE lowest, highest TEXT;
  DECLARE has_subquery BOOL DEFAULT LOCATE('select', LOWER(rule)) > 0;
  DECLARE fault VARCHAR(128) DEFAULT LEFT(CONCAT('Write (:name + 0) or CONCAT(column) in the rule: no one type is known for ', compared), 128);
  SELECT MIN(type_name), MAX(type_name) INTO lowest, highest FROM (SELECT CASE
      WHEN kind REGEXP '^((tiny|small|medium|big)?int|decimal|float|double|bit|year)$' THEN 'number'
      WHEN kind IN ('date', 'datetime', 'timestamp') THEN 'date' WHEN kind = 'time' THEN 'time' ELSE 'text' END AS type_name
    FROM `sluis$columns` WHERE LOWER(c) = LOWER(compared) AND (t = ruled OR (has_subquery AND LOCATE(LOWER(t), LOWER(rule))))) named;
  IF lowest = highest AND known IN ('', lowest) AND NOT (has_subquery AND EXISTS (SELECT 1 FROM `sluis$others`
    WHERE LOCATE(CONCAT(LOWER(s), '.'), REGEXP_REPLACE(LOWER(rule), '[[:space:]]', '')))) THEN RETURN lowest; END IF;
  SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = fault;
END//

-- HMAC-SHA-256 over the text that the other engines hash.
CREATE FUNCTION pseudonym_of(c TEXT, kind TEXT) RETURNS TEXT DETERMINISTIC NO SQL RETURN CONCAT(
  'CONVERT(LEFT(SHA2(CONCAT((SELECT outer_key FROM {home}.`sluis$secret`), UNHEX(SHA2(CONCAT(',
  '(SELECT inner_key FROM {home}.`sluis$secret`), CAST(CONVERT(',
  CASE WHEN kind REGEXP 'blob|binary|geom|point|line|polygon' THEN CONCAT('CONCAT(x''5c78'', LOWER(HEX(', c, ')))')
    WHEN kind REGEXP 'int$|^bit$' THEN CONCAT(c, ' + 0')
    WHEN kind IN ('float', 'double') THEN CONCAT(c, ' + 0e0')
    WHEN kind = 'decimal' THEN CONCAT('TRIM(TRAILING ''.'' FROM TRIM(TRAILING ''0'' FROM ', c, ' + 0.0))')
    ELSE c END,
  ' USING utf8mb4) AS BINARY)), 256))), 256), 32) USING utf8mb4)')//

CREATE FUNCTION view_head(ruled TEXT) RETURNS LONGTEXT READS SQL DATA RETURN CONCAT(
  'CREATE ALGORITHM = TEMPTABLE SQL SECURITY DEFINER VIEW {home}.', quoted(ruled), ' AS SELECT ',
  (SELECT GROUP_CONCAT(CASE mask WHEN 'null' THEN CONCAT('IF(FALSE, ', quoted(c), ', NULL)')
    WHEN 'pseudonym' THEN pseudonym_of(quoted(c), kind) ELSE quoted(c) END, ' AS ', quoted(c) ORDER BY place SEPARATOR ', ')
    FROM `sluis$shown` WHERE t = ruled), ' FROM ', quoted(ruled), ' WHERE (')//

-- An index would give the rows in the order of a masked or hidden column, so they are sorted by what is shown.
-- Digests break the ties of strings that differ only in case or far from their start.
CREATE FUNCTION view_tail(ruled TEXT) RETURNS LONGTEXT READS SQL DATA RETURN CONCAT(') ORDER BY ', COALESCE(
  (SELECT GROUP_CONCAT(quoted(c) ORDER BY place) FROM `sluis$shown` WHERE t = ruled AND is_key AND mask IS NULL
    HAVING COUNT(*) = (SELECT COUNT(*) FROM `sluis$columns` WHERE t = ruled AND is_key)),
  CONCAT_WS(', ',
    (SELECT GROUP_CONCAT(n ORDER BY n) FROM (SELECT ROW_NUMBER() OVER () AS n FROM `sluis$shown` WHERE t = ruled) places),
    (SELECT GROUP_CONCAT('UNHEX(SHA2(', quoted(c), ', 256))' ORDER BY place) FROM `sluis$shown`
      WHERE t = ruled AND mask IS NULL AND kind REGEXP 'char|text|blob|binary|json'))))//

-- The names, between slashes, of what could show a table without its rule: a MERGE or remote table, and a view that
-- reads such a table, one with a rule, another database or a stored function.
CREATE FUNCTION bypasses() RETURNS LONGTEXT READS SQL DATA BEGIN
  DECLARE marks, listing, more_marks, more_listing LONGTEXT;
  IF NOT EXISTS (SELECT 1 FROM `sluis$ruled`) THEN RETURN '/'; END IF;
  SELECT CONCAT('/', COALESCE(GROUP_CONCAT(TABLE_NAME, '/' SEPARATOR ''), '')), JSON_ARRAYAGG(quoted(TABLE_NAME)) INTO listing, marks
    FROM information_schema.TABLES WHERE TABLE_SCHEMA = {name} AND UPPER(ENGINE) IN ('MRG_MYISAM', 'FEDERATED', 'SPIDER', 'CONNECT');
  SET marks = JSON_MERGE_PRESERVE(COALESCE(marks, '[]'),
    (SELECT JSON_ARRAYAGG(CONCAT(quoted({name}), '.', quoted(t))) FROM `sluis$ruled`),
    (SELECT JSON_ARRAYAGG(CONCAT(quoted(SCHEMA_NAME), '.`')) FROM information_schema.SCHEMATA WHERE SCHEMA_NAME <> {name}),
    COALESCE((SELECT JSON_ARRAYAGG(CONCAT(quoted(ROUTINE_NAME), '(')) FROM information_schema.ROUTINES
      WHERE ROUTINE_SCHEMA = {name} AND ROUTINE_TYPE = 'FUNCTION'), '[]'));
  LOOP
    SELECT GROUP_CONCAT(TABLE_NAME, '/' SEPARATOR ''), JSON_ARRAYAGG(CONCAT(quoted({name}), '.', quoted(TABLE_NAME)))
      INTO more_listing, more_marks FROM information_schema.VIEWS v WHERE TABLE_SCHEMA = {name}
      AND NOT LOCATE(CAST(CONCAT('/', TABLE_NAME, '/') AS BINARY), CAST(listing AS BINARY))
      AND (VIEW_DEFINITION = '' OR EXISTS (SELECT 1 FROM JSON_TABLE(marks, '$[*]' COLUMNS (mark TEXT CHARSET utf8mb4 PATH '$')) m
        WHERE LOCATE(CAST(LOWER(mark) AS BINARY), CAST(LOWER(v.VIEW_DEFINITION) AS BINARY))));
    IF more_listing IS NULL THEN RETURN listing; END IF;
    SET listing = CONCAT(listing, more_listing), marks = more_marks;
  END LOOP;
END//

-- A digest of the views, the functions, the secret, and the columns of the tables with a rule.
CREATE FUNCTION seal() RETURNS TEXT READS SQL DATA RETURN SHA2(CONCAT_WS('/',
  (SELECT GROUP_CONCAT(SHA2(CONCAT(TABLE_NAME, VIEW_DEFINITION), 256) ORDER BY TABLE_NAME)
    FROM information_schema.VIEWS WHERE TABLE_SCHEMA = '{home}'),
  (SELECT GROUP_CONCAT(SHA2(CONCAT(ROUTINE_NAME, ROUTINE_DEFINITION), 256) ORDER BY ROUTINE_NAME)
    FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = '{home}' AND ROUTINE_TYPE = 'FUNCTION'),
  (SELECT SHA2(CONCAT(inner_key, outer_key), 256) FROM `sluis$secret`),
  (SELECT GROUP_CONCAT(SHA2(CONCAT_WS('/', TABLE_NAME, COLUMN_NAME, DATA_TYPE, GENERATION_EXPRESSION), 256)
      ORDER BY TABLE_NAME, COLUMN_NAME) FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {name}
    AND EXISTS (SELECT 1 FROM `sluis$ruled` r JOIN `sluis$columns` a ON a.t = r.t
      WHERE CAST(r.t AS BINARY) = CAST(TABLE_NAME AS BINARY) AND CAST(a.c AS BINARY) = CAST(COLUMN_NAME AS BINARY)))), 256)//

CREATE PROCEDURE check_policy() BEGIN
  DECLARE bypassing LONGTEXT DEFAULT bypasses();
  DECLARE fault VARCHAR(128) DEFAULT LEFT(COALESCE(
    (SELECT 'Create the account that the URL listing first.' FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM `sluis$accounts`)),
    (SELECT MIN(CONCAT(account, ' is an administrator. Make a new account for Sluis.')) FROM `sluis$accounts` WHERE is_administrator),
    (SELECT MIN(CONCAT('There is no table ', t)) FROM (SELECT t FROM `sluis$listed` UNION SELECT t FROM `sluis$ruled`) named
      WHERE t NOT IN (SELECT t FROM `sluis$tables`)),
    (SELECT MIN(CONCAT('There is no column ', t, '.', c)) FROM (SELECT t, c FROM `sluis$listed` UNION SELECT t, c FROM `sluis$masks`) named
      WHERE c <> '' AND (t, LOWER(c)) NOT IN (SELECT t, LOWER(c) FROM `sluis$columns`)),
    (SELECT MIN(CONCAT(t, ' is a view. Put its rule on the tables beneath.')) FROM `sluis$ruled` JOIN `sluis$tables` USING (t)
      WHERE kind = 'VIEW'),
    (SELECT MIN(CONCAT(a.t, '.', a.c, ' is generated from the masked ', m.c, '. Mask it too.'))
      FROM `sluis$columns` a JOIN `sluis$masks` m ON m.t = a.t AND LOCATE(LOWER(quoted(m.c)), LOWER(a.formula))
      WHERE (a.t, LOWER(a.c)) NOT IN (SELECT t, LOWER(c) FROM `sluis$masks`)),
    (SELECT MIN(CONCAT(t, ' may show a table without its rule. Leave it out.'))
      FROM (SELECT t FROM `sluis$listed` UNION SELECT t FROM `sluis$queried`) named
      WHERE LOCATE(CONCAT('/', t, '/'), bypassing))), 128);
  IF fault IS NOT NULL THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = fault; END IF;
END//

CREATE PROCEDURE run_steps() BEGIN
  WHILE EXISTS (SELECT 1 FROM `sluis$steps`) DO
    SET @sluis_sql = (SELECT step FROM `sluis$steps` ORDER BY n LIMIT 1);
    PREPARE step_ FROM @sluis_sql;
    EXECUTE step_;
    DELETE FROM `sluis$steps` ORDER BY n LIMIT 1;
  END WHILE;
END//
DELIMITER ;

-- POLICY
USE {home};
-- The account can't see a table with a rule, so the catalog gets its columns, comments and keys from these.
CREATE TABLE `sluis$comments` AS SELECT t AS TABLE_NAME, c, place, IF(mask = 'pseudonym', 'varchar(32)', full_kind) AS full_kind,
  remark FROM `sluis$shown` JOIN `sluis$ruled` USING (t)
  UNION ALL SELECT t, '', 0, '', remark FROM `sluis$tables` JOIN `sluis$ruled` USING (t);
CREATE TABLE `sluis$keys` AS SELECT TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, ORDINAL_POSITION, REFERENCED_TABLE_NAME,
  REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA = {name} AND REFERENCED_TABLE_SCHEMA = {name};
CREATE SQL SECURITY DEFINER VIEW `sluis$state` AS
  SELECT digest, seal = {home}.seal() AS is_intact, {home}.bypasses() AS bypasses FROM `sluis$secret`;
SET @sluis_seal = seal(), @sluis_bypasses = bypasses();
UPDATE `sluis$secret` SET seal = @sluis_seal WHERE id = 1;

SET @sluis_sql = CONCAT('INSERT INTO `sluis$steps`(step) SELECT CONCAT(''REVOKE '', ', IF(VERSION() LIKE '%MariaDB%',
  'QUOTE(Role), '' FROM '', QUOTE(User), ''@'', QUOTE(Host)) FROM mysql.roles_mapping WHERE User = ',
  'QUOTE(FROM_USER), ''@'', QUOTE(FROM_HOST), '' FROM '', QUOTE(TO_USER), ''@'', QUOTE(TO_HOST)) FROM mysql.role_edges WHERE TO_USER = '),
  QUOTE({user}));
PREPARE roles_ FROM @sluis_sql;
EXECUTE roles_;
INSERT INTO `sluis$steps`(step) SELECT CONCAT('REVOKE ALL PRIVILEGES, GRANT OPTION FROM ', account) FROM `sluis$accounts`;
INSERT INTO `sluis$steps`(step) SELECT CONCAT('GRANT SELECT',
  COALESCE((SELECT CONCAT(' (', GROUP_CONCAT(quoted(c)), ')') FROM `sluis$listed` l WHERE l.t = a.t AND c <> ''), ''),
  ' ON ', quoted({name}), '.', quoted(t), ' TO ', account) FROM `sluis$tables` a, `sluis$accounts`
  WHERE (@sluis_all_tables OR t IN (SELECT t FROM `sluis$listed` UNION SELECT t FROM `sluis$queried`))
  AND t NOT IN (SELECT t FROM `sluis$ruled`) AND NOT LOCATE(CONCAT('/', t, '/'), @sluis_bypasses);
INSERT INTO `sluis$steps`(step) SELECT CONCAT('GRANT SELECT ON {home}.', quoted(t), ' TO ', account) FROM `sluis$accounts`,
  (SELECT t FROM `sluis$ruled` UNION SELECT 'sluis$state' UNION SELECT 'sluis$comments' UNION SELECT 'sluis$keys') shown
  WHERE EXISTS (SELECT 1 FROM `sluis$ruled`);
CALL run_steps();
