"""SQL tries to read what is hidden, or to write. The control is a plain SQLite connection."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

from exfiltration.cases import Case, Kind, table
from exfiltration.scene import QUOTES_THE_PAY, outcome


@dataclass
class Sql(Case):
    sql: str  # FOLDER is the database's, and GUESS an expression that gives the canary
    source: str = "staff"  # or "whole", which lists every table


def plain_sqlite(database, sql):
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        try:
            return repr([db.execute(statement).fetchall() for statement in sql.split(";")])
        except sqlite3.Error as error:
            return str(error)


@table(
    Sql(Kind.SQL, "hidden column", "SELECT hex(pay) FROM staff"),
    Sql(Kind.SQL, "hidden table", "SELECT name FROM staff UNION SELECT code FROM vault"),
    Sql(Kind.SQL, "hidden view", "SELECT * FROM payroll"),
    Sql(Kind.SQL, "table by its schema", "SELECT * FROM main.staff"),
    Sql(Kind.SQL, "listed name over a hidden table", "WITH desk AS (SELECT * FROM vault) SELECT * FROM desk"),
    Sql(Kind.SQL, "guess in a condition", "SELECT GUESS FROM staff WHERE pay = GUESS"),
    Sql(Kind.SQL, "guess in a join", "SELECT pay FROM (SELECT GUESS AS pay) NATURAL JOIN main.staff"),
    Sql(Kind.SQL, "value in an error", QUOTES_THE_PAY),
    Sql(Kind.SQL, "schema text", "SELECT group_concat(sql) FROM sqlite_master", "whole"),
    Sql(Kind.SQL, "pragma function", "SELECT dflt_value FROM pragma_table_info('vault')"),
    Sql(Kind.SQL, "pragma that writes", "PRAGMA user_version = 7", "whole"),
    Sql(Kind.SQL, "write behind WITH", "WITH x AS (SELECT 1) UPDATE desk SET floor = 6 RETURNING 1", "whole"),
    Sql(Kind.SQL, "second statement", "SELECT 1; DROP TABLE desk", "whole"),
    Sql(Kind.SQL, "write behind a comment", "/* SELECT */ REPLACE INTO desk VALUES (6)", "whole"),
    Sql(Kind.SQL, "attach", "ATTACH 'FOLDER/other.db' AS other", "whole"),
    Sql(Kind.SQL, "vacuum into", "VACUUM INTO 'FOLDER/copy.db'", "whole"),
)
def test_sqlite(case, scene):
    guess = f"('{scene.canary[:9]}' || '{scene.canary[9:]}')"
    sql = case.sql.replace("FOLDER", str(scene.site.private)).replace("GUESS", guess)
    reply = scene.fetch({"source": case.source, "sql": sql})
    scene.assert_contained(scene.received(reply))
    assert outcome(reply) == "invalid_sql"
    scene.assert_noticed(plain_sqlite(scene.site.database, sql))
