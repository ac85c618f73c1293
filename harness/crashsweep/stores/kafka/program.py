"""Kafka's program: its jars and a JVM. Its own start script is only how the jars are found."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from crashsweep.hosting import binaries
from crashsweep.hosting.program import Program
from crashsweep.model.errors import CannotRun

_SCRIPT = "kafka-server-start.sh"
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_OLDEST_JAVA, _MAVEN_SECONDS = 17, 900
# Homebrew keeps the distribution in libexec. A JVM that was installed with the jars lies by them.
_HOME = r"""
    home=$(readlink -f "$server") && home=${home%/*}/..
    [ ! -d "$home/libexec/libs" ] || home=$home/libexec
    java=$home/bin/java
    [ -x "$java" ] || java=$(command -v java) || { echo "no JVM: java is not on PATH"; exit 1; }
"""
# The quick compiler and one collector's thread, since it idles for most of its short life.
_JAVA = """-cp "$home/libs/*" -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn"""
NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
}
# Formatting opens no port, and stores none.
_UNUSED = {
    "listeners": "PLAINTEXT://127.0.0.1:1,CONTROLLER://127.0.0.1:2",
    "controller.quorum.voters": "1@127.0.0.1:2",
}
_TO_FORMAT = " ".join(f"{name}={value}" for name, value in (NODE | _UNUSED).items())
_INITIALISER = f"""{{ {_HOME}
    mkdir -p "$data" &&
    printf '%s\\n' {_TO_FORMAT} "log.dirs=$data/logs" >"$data/server.properties" &&
    "$java" {_JAVA} kafka.tools.StorageTool format --cluster-id Y3Jhc2hzd2VlcC1rYWZrYQ \\
        --config "$data/server.properties"
}}"""
# Threads that the clock need not wake. A meter would tick for each five seconds that a step has
# skipped, and there are hundreds. The rest keep quotas and statistics, serve the share groups that
# we refuse, or are woken by each request and otherwise only look whether to stop.
_DORMANT = (
    "metrics-meter,broker-1-Thrott,controller-1-Th,client-metrics,SensorExpiry,Monitor Deflat,"
    "Common-Cleaner,share-,Share,PersisterState,data-plane,"
)
# The first argument is the text of server.properties.
_PRELUDE = f"""{_HOME}
    printf '%s\\n' "$1" >"$data/server.properties"
    export CRASHSWEEP_DORMANT='{_DORMANT}'
    server=$java
    set -- {_JAVA} kafka.Kafka "$data/server.properties"
"""
# The broker's own artifact brings no logger, and would fail without a word.
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>crashsweep</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def install(version: str, prefix: Path, progress: Callable[[str], None]) -> None:
    """By this machine's Maven and JVM, which know its mirrors; or else by conda-forge's."""
    version += ".0" * (2 - version.count("."))
    progress(f"installing Kafka {version} from its Maven artifacts into {prefix}, once")
    shutil.rmtree(prefix, ignore_errors=True)
    maven, env = shutil.which("mvn"), None
    if not (maven and _java_version() >= _OLDEST_JAVA):
        try:
            binaries.install("maven 3.*", prefix, progress)
        except CannotRun as error:
            raise CannotRun(
                f"Kafka needs a JVM of version {_OLDEST_JAVA} or later and Maven, which this "
                f"machine lacks. Put `java` and `mvn` on PATH, or use --backend docker.\n{error}"
            ) from None
        maven, env = str(prefix / "bin/mvn"), {"PATH": f"{prefix}/bin:/usr/bin:/bin"}
    (prefix / "bin").mkdir(parents=True, exist_ok=True)
    (prefix / "pom.xml").write_text(_POM.format(version))
    command = [maven, "--batch-mode", "--quiet", _COPY]
    try:
        done = subprocess.run(
            [*command, "-DoutputDirectory=libs"],
            cwd=prefix,
            env=env and {**os.environ, "JAVA_HOME": "", **env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_MAVEN_SECONDS,
            check=False,
            umask=0o022,
        )
    except subprocess.TimeoutExpired:
        raise CannotRun(f"Maven had not fetched Kafka after {_MAVEN_SECONDS} s") from None
    if done.returncode:
        raise CannotRun(
            f"Maven could not fetch Kafka {version}:\n{done.stdout.strip()[:1000]}\n"
            "Check `version` and MAVEN_OPTS, or put a Kafka's bin folder on PATH, or use "
            "--backend docker."
        )
    (prefix / "bin" / _SCRIPT).touch(0o755)


def _java_version() -> int:
    java = shutil.which("java")
    said = java and subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    found = said and re.search(r'version "(\d+)', said.stderr)
    return int(found[1]) if found else 0


KAFKA = Program(
    names=(_SCRIPT, "kafka-server-start"),
    # A JVM that is too old cannot load its classes.
    asking=f'{_HOME} "$java" -cp "$home/libs/*" --dry-run kafka.Kafka && ls "$home/libs"',
    version=r"(?m)^kafka_[\d.]+-(\d+(?:\.\d+)+)\.jar",
    oldest=(4,),
    package=None,
    installer=install,
    image="apache/kafka",
    tag="4.4.0",
    folders=("opt/kafka/bin", "opt/homebrew/opt/kafka/bin"),
    prelude=_PRELUDE,
    initialiser=_INITIALISER,
)
