"""Where MySQL and MariaDB are found, and how a data folder is made."""

from dataclasses import replace

from crashsweep.hosting.program import Program

USER, PASSWORD, DATABASE = "app", "mysql", "app"
# The harness's own account, and the file in the data folder that makes it at each start.
ADMIN, INIT_FILE = "crashsweep", "crashsweep.sql"
# Small logs make a data folder quick to copy.
SMALL = "--loose-innodb-redo-log-capacity=8M --loose-innodb-log-file-size=8M"

_INITIALISER = f"""{{
    set -e
    options="--no-defaults --innodb-use-native-aio=0 {SMALL}"
    case $("$server" --version) in
    *MariaDB*) PATH=${{server%/*}}/../bin:$PATH mariadb-install-db $options --datadir="$data" \\
        --skip-test-db --skip-name-resolve ;;
    *) "$server" $options --datadir="$data" --initialize-insecure --innodb-doublewrite=0 ;;
    esac
    printf '%s\\n' 'create user if not exists {ADMIN};' \\
        'grant all on *.* to {ADMIN} with grant option;' >"$data/{INIT_FILE}"
    set +e
}}"""

MYSQL = Program(
    names=("mysqld",),
    version=r"Ver ([\d.]+)(?![\d.]|-MariaDB)",
    # SKIP LOCKED came with it.
    oldest=(8, 0),
    package="mysql-server",
    image="mysql",
    tag="8.4",
    folders=("usr/sbin", "usr/libexec", "opt/homebrew/opt/mysql*/bin", "usr/local/mysql/bin"),
    user="mysql",
    initialiser=_INITIALISER,
)
MARIADB = replace(
    MYSQL,
    names=("mariadbd", "mysqld"),
    version=r"Ver ([\d.]+)-MariaDB",
    package=None,
    image="mariadb",
    tag="10.11",
    folders=(*MYSQL.folders, "opt/homebrew/opt/mariadb*/bin"),
)
