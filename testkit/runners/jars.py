"""Kafka and ZooKeeper as Java processes, from Maven's jars."""

import re
import shutil
import signal
import subprocess
from functools import cache
from hashlib import blake2b
from pathlib import Path

from testkit.runners import CLUSTER_ID, properties
from testkit.servers import CACHE, LOOPBACK, UnavailableError, cached, spawn

JAVA_NEEDED = 17
# A test's broker lives briefly, so these favour a cheap start over speed at length.
JAVA = [
    *("java", "-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData"),
    *("-XX:TieredStopAtLevel=1", "-Xverify:none", "-Djava.net.preferIPv4Stack=true"),
    *(
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
    ),
]


@cache
def _java_version():
    if not shutil.which("java"):
        return ""
    return subprocess.run(["java", "-version"], capture_output=True, text=True).stderr


def available(version):
    major = re.search(r'version "(\d+)', _java_version())
    has_jars = shutil.which("mvn") or (CACHE / f"kafka-{version}").exists()
    return bool(major and int(major[1]) >= JAVA_NEEDED and has_jars)


def fetch_jars(name, version, pom):
    """Those that the file `pom`, in this folder, lists for that version of Kafka."""

    def fetch(folder):
        command = ["mvn", "--batch-mode", "--quiet", "--file", Path(__file__).with_name(pom)]
        command += ["dependency:copy-dependencies", "-DincludeScope=runtime"]
        command += [f"-Dkafka.version={version}", f"-DoutputDirectory={folder}"]
        subprocess.run([*command, f"-Dscratch={folder.parent}"], check=True)

    if not available(version):
        raise UnavailableError(f"Kafka {version} needs Java {JAVA_NEEDED} and Maven here")
    return sorted(cached(f"{name}-{version}", fetch).glob("*.jar"))


def class_archive(version):
    """Where the classes that a broker loads are kept parsed. That halves the cost of a start."""
    java = blake2b(f"{_java_version()}{JAVA}".encode(), digest_size=4).hexdigest()
    return CACHE / f"kafka-{version}-{java}.jsa"


def java_command(version):
    """All but the main class. Java ignores the archive while there is none."""
    class_path = ":".join(map(str, fetch_jars("kafka", version, "pom.xml")))
    return [*JAVA, "-cp", class_path, f"-XX:SharedArchiveFile={class_archive(version)}"]


class _Process:
    """One Java program, which keeps its files in `folder`."""

    host = LOOPBACK
    main_class: str

    def __init__(self, version, folder):
        folder.mkdir(exist_ok=True)
        self._java = [*java_command(version), f"-Djava.io.tmpdir={folder}"]
        self._file, self._log = folder / "server.properties", folder / "server.log"
        self._process, self._log_start = None, 0

    def start(self):
        """Does nothing while it runs."""
        if self._process is None or self._process.poll() is not None:
            command = [*self._java, self.main_class, self._file]
            self._log_start = self._log.stat().st_size if self._log.exists() else 0
            self._process = spawn(command, self._log)

    def check(self):
        """Raise if it has stopped."""
        if self._process.poll() is None:
            return
        log = self._log.read_bytes()[self._log_start :].decode(errors="replace")
        if "NodeExistsException" not in log:
            raise RuntimeError(f"{self.main_class} stopped:\n{log[-4000:]}")
        self.start()  # ZooKeeper still had the session of the process that was killed

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    close = kill

    def stop(self):
        self._process.terminate()
        self._process.wait(180)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)


class KafkaProcess(_Process):
    main_class = "kafka.Kafka"

    def __init__(self, version, settings, folder):
        super().__init__(version, folder)
        data = folder / "data"
        self._file.write_text(properties(settings | {"log.dirs": data}))
        if roles := settings.get("process.roles"):
            name = f"kafka-{version}-{roles.replace(',', '-')}-{settings['node.id']}"
            shutil.copytree(cached(name, lambda empty: self._format(settings, empty)), data)

    def _format(self, settings, data):
        """With a static quorum, what this writes does not depend on the ports."""
        file = data.with_name("format.properties")
        file.write_text(properties(settings | {"log.dirs": data}))
        tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", file]
        self._process = spawn([*self._java, *tool], self._log)
        if self._process.wait():
            self.check()

    def record_classes(self, archive):
        """From the next start, until `stop` writes the archive."""
        self._java = [part for part in self._java if "SharedArchiveFile" not in part]
        self._java.append(f"-XX:ArchiveClassesAtExit={archive}")


class ZooKeeperProcess(_Process):
    main_class = "org.apache.zookeeper.server.ZooKeeperServerMain"

    def __init__(self, version, port, folder):
        super().__init__(version, folder)
        settings = {
            "dataDir": folder / "data",
            "clientPort": port,
            "clientPortAddress": LOOPBACK,
            "admin.enableServer": "false",
            "tickTime": 500,  # sessions expire on a tick
            "forceSync": "no",
            "preAllocSize": 1024,
        }
        self._file.write_text(properties(settings))
