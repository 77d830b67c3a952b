"""Finds or installs Java, and fetches Kafka's jars with Maven."""

import os
import re
import shutil
import ssl
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from cli.stack.installs import conda_prefix, installed
from cli.stack.process import Process

KAFKA_VERSION = "4.4.0"
OLDEST_JAVA = 17
HERE = Path(__file__).parent


def java() -> Path:
    home = _system_java_home() or conda_prefix("openjdk-25", "Java", "openjdk 25.*") / "lib" / "jvm"
    return home / "bin" / "java"


def kafka_classpath() -> str:
    return str(installed(f"kafka-{KAFKA_VERSION}", "Kafka", _fetch_kafka) / "libs" / "*")


@cache
def _system_java_home() -> Path | None:
    """The home of the Java on PATH, if there is one and Kafka can run on it."""
    try:
        command = ["java", "-XshowSettings:properties", "-version"]
        properties = subprocess.run(command, capture_output=True, text=True, errors="replace").stderr
    except OSError:
        return None
    version = re.search(r"java\.specification\.version = (\d+)", properties)
    home = re.search(r"java\.home = (.+)", properties)
    return Path(home[1]) if version and home and int(version[1]) >= OLDEST_JAVA else None


def _maven() -> Path:
    if on_path := shutil.which("mvn"):
        return Path(on_path)
    # Its dependencies are a second Java, of 500 MB.
    return conda_prefix("maven-3", "Maven", "maven 3.*", dependencies=False) / "bin" / "mvn"


def _fetch_kafka(folder: Path) -> None:
    env = {"JAVA_HOME": str(java().parent.parent)}
    shutil.copy(HERE / "pom.xml", folder)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        # conda-forge's Java ignores the system's certificates, which a proxy that inspects TLS relies on.
        if not _system_java_home() and (bundle := ssl.get_default_verify_paths().cafile):
            store = f"{Path(scratch).name}/trust.jks"  # relative, as MAVEN_OPTS cannot hold a space
            Process("trust-store", [java(), HERE / "TrustStore.java", bundle, store], folder, cwd=folder).run()
            env["MAVEN_OPTS"] = f"-Djavax.net.ssl.trustStore={store} {os.environ.get('MAVEN_OPTS', '')}"
        command: list[str | Path] = [
            _maven(),
            "--batch-mode",
            "--quiet",
            "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
            f"-Dkafka.version={KAFKA_VERSION}",
            f"-Dmaven.repo.local={scratch}/repository",
            "-DoutputDirectory=libs",
            "-DincludeScope=runtime",
        ]
        Process("maven", command, folder, env, cwd=folder).run()
