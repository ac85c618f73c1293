"""Real drivers against MySQL and MariaDB. Each writes the job's id in one transaction."""

import shutil
from pathlib import Path

import pytest

from scenarios.examples.packages import install
from tests.confined import points

HERE = Path(__file__).parent
PYTHON = """
import os, ssl, sys, {0}
login = dict(host="db", port=3306, user="shop", password="secret", database="shop")
session = {0}.connect(**login, {1})
cursor = session.cursor()
cursor.execute("select get_lock('orders', 1)")
cursor.execute("insert into orders values (%s, %s)", [sys.argv[1], "it's"])
session.commit()
"""
PHP = """$db = new PDO("mysql:host=db;dbname=shop", "shop", "secret", [%s]);
$db->beginTransaction();
$db->prepare("insert into orders values (?, ?)")->execute([$argv[1], "it's"]);
$db->commit();"""
NODE = """require("mysql2/promise")
.createConnection({uri: "mysql://shop:secret@db/shop", multipleStatements: true, %s})
.then(async (db) => {
  await db.query("begin; select 1; select 2");
  await db.execute("insert into orders values (?, ?)", [Number(process.argv[1]), "it's"]);
  await db.execute("select *, now(6), curtime(), 1e0, null from orders");
  await db.commit();
  await db.end();
})"""
PHP_TLS = """PDO::MYSQL_ATTR_SSL_CA => getenv("SSL_CERT_FILE"),
PDO::MYSQL_ATTR_SSL_VERIFY_SERVER_CERT => false"""
CLIENTS = {
    "PyMySQL": ["python", "-c", PYTHON.format("pymysql", "ssl_disabled=True")],
    "PyMySQL with TLS": [
        "python",
        "-c",
        PYTHON.format("pymysql", "ssl=ssl.create_default_context()"),
    ],
    "mysqlclient": ["python", "-c", PYTHON.format("MySQLdb", "compress=True")],
    "PDO": ["php", "-r", PHP % "PDO::ATTR_EMULATE_PREPARES => false"],
    "PDO with TLS": [
        "php",
        "-r",
        PHP % PHP_TLS,
    ],
    "mysql2": ["node", "-e", NODE % ""],
    "mysql2 with TLS": ["node", "-e", NODE % "ssl: {}"],
}
TABLES = """
[service.{}]
address = "db:3306"
user = "shop"
password = "secret"
database = "shop"
[invariant]
misread = "select * from orders where note <> 'it''s' or id < 100000000"
"""
CREATE = PYTHON.format("pymysql", "").partition("cursor.execute")[0]
CREATE += 'cursor.execute("create table orders (id bigint, note text)")'
MARIADB = pytest.mark.skipif(not shutil.which("mariadbd"), reason="needs mariadbd")


@pytest.mark.parametrize("server", ["mysql", pytest.param("mariadb", marks=MARIADB)])
@pytest.mark.parametrize("name", CLIENTS)
def test_its_commit_is_a_point(tmp_path, name, server):
    python, env = str(install(HERE / "mysql.txt") / "bin/python"), {}
    program, *arguments = CLIENTS[name]
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    if program == "node":
        env = {"NODE_PATH": str(install(HERE / "package.json") / "node_modules")}
    client = [python if program == "python" else program, *arguments]
    keys = {"services": ["redis", server], "setup": [python, "-c", CREATE]}
    status, said = points(tmp_path, client, TABLES.format(server), env=env, **keys)
    assert (status, "INSERT orders)" in said) == (0, True), said
