"""Runs the SQL exporter and Prometheus on loopback, with the files in monitoring/."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Callable

HERE = Path(__file__).resolve().parent
MONITORING = HERE.parent.parent / "monitoring"
DATABASE = "monitoring"
ROLE = "monitoring_exporter"
ODD_STREAM = '"odd ""name"" \\\né"'
ODD_TRIGGER = 'a "b" \\c'


def run(*command: str, stdin: str = "") -> str:
    """Returns the command's output, or fails with it."""
    result = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def psql(sql: str, database: str = DATABASE) -> str:
    return run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database, stdin=sql)


def free_address() -> str:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


def adapt(name: str, directory: Path, changes: dict[str, str]) -> Path:
    """Copies a file of monitoring/, changing only what a user would."""
    text = (MONITORING / name).read_text()
    for old, new in changes.items():
        if old not in text:
            raise AssertionError(f"{name} no longer says {old}")
        text = text.replace(old, new)
    (directory / name).write_text(text)
    return directory / name


class Files(unittest.TestCase):
    def test_configuration_and_rules_are_valid(self) -> None:
        report = run("promtool", "check", "config", f"{MONITORING}/prometheus.yml")
        self.assertIn("14 rules", report)

    def test_alerts_fire_when_they_should(self) -> None:
        self.assertIn("SUCCESS", run("promtool", "test", "rules", f"{MONITORING}/alerts.test.yml"))

    def test_every_alert_has_a_test(self) -> None:
        alerts = re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text())
        tested = re.findall(r"alertname: (\w+)", (MONITORING / "alerts.test.yml").read_text())
        self.assertEqual(set(alerts), set(tested))


class Scraped(unittest.TestCase):
    directory: Path
    prometheus: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.directory = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.directory)
        home = os.environ["PGDATABASE"]
        psql(f"CREATE DATABASE {DATABASE}; CREATE ROLE {ROLE} LOGIN IN ROLE pg_monitor", home)
        cls.addClassCleanup(psql, f"DROP DATABASE {DATABASE} (FORCE); DROP ROLE {ROLE}", home)
        psql((HERE / "setup.sql").read_text(encoding="utf-8"))

        exporter = free_address()
        changes = {"postgres@/postgres": f"{ROLE}@/{DATABASE}", "15s": "500ms"}
        config = adapt("sql-exporter.yml", cls.directory, changes)
        cls.start(
            "prometheus-sql-exporter", f"-config.file={config}", f"-web.listen-address={exporter}"
        )

        cls.prometheus = free_address()
        changes = {
            "127.0.0.1:9237": exporter,
            "15s": "500ms",
            "rule_files:": "global: {evaluation_interval: 500ms}\nrule_files:",
        }
        adapt("alerts.yml", cls.directory, {})
        cls.start(
            "prometheus",
            f"--config.file={adapt('prometheus.yml', cls.directory, changes)}",
            f"--storage.tsdb.path={cls.directory}/data",
            f"--web.listen-address={cls.prometheus}",
        )
        cls.wait_until(lambda: bool(cls.query("rate(watermark_stream_events_total[1m])")))

    @classmethod
    def start(cls, *command: str) -> None:
        # The exporter's driver refuses some of libpq's variables.
        environment = {name: os.environ[name] for name in ("PATH", "PGHOST", "PGPORT")}
        with open(cls.directory / f"{command[0]}.log", "wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        cls.addClassCleanup(process.wait)
        cls.addClassCleanup(process.kill)

    @classmethod
    def wait_until(cls, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            try:
                if condition():
                    return
            except OSError:
                pass  # not listening yet
            time.sleep(0.25)
        logs = "".join(log.read_text() for log in cls.directory.glob("*.log"))
        raise AssertionError(f"gave up waiting:\n{logs}")

    @classmethod
    def query(cls, expression: str) -> list[Any]:
        url = f"http://{cls.prometheus}/api/v1/query?query={urllib.parse.quote(expression)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return list(json.load(response)["data"]["result"])

    def values(self, expression: str, label: str) -> dict[str, float]:
        return {row["metric"][label]: float(row["value"][1]) for row in self.query(expression)}

    def test_wm_metrics_passes_promtool(self) -> None:
        metrics = psql("SELECT wm_metrics()")
        self.assertIn('watermark_stream_events_total{stream="requests"} 3\n', metrics)
        self.assertEqual(run("promtool", "check", "metrics", stdin=metrics), "")

    def test_exporter_gives_the_names_of_wm_metrics(self) -> None:
        names = set(re.findall(r"^# TYPE (\w+)", psql("SELECT wm_metrics()"), re.MULTILINE))
        scraped = self.values('{__name__=~"watermark_.*"}', "__name__")
        self.assertEqual(set(scraped), names | {"watermark_collected_at_seconds"})

    def test_figures_reach_prometheus(self) -> None:
        self.assertEqual(
            self.values("watermark_stream_invalid_total", "stream"), {"requests": 1, ODD_STREAM: 0}
        )
        self.assertEqual(
            self.values("watermark_trigger_delivered_total", "trigger_name"),
            {"orders": 2, ODD_TRIGGER: 0},
        )

    def test_only_the_failing_raise_alerts(self) -> None:
        def alerts() -> set[tuple[str, str]]:
            labels = [row["metric"] for row in self.query("ALERTS")]
            return {(a["alertname"], a.get("stream") or a.get("trigger_name")) for a in labels}

        expected = {
            ("WatermarkStreamFailing", ODD_STREAM),
            ("WatermarkTriggerFailing", ODD_TRIGGER),
        }
        self.wait_until(lambda: alerts() == expected)

    def test_every_dashboard_query_has_data(self) -> None:
        dashboard = json.loads((MONITORING / "dashboard.json").read_text())
        targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
        self.assertGreaterEqual(len(targets), len(dashboard["panels"]))
        for target in targets:
            expression = target["expr"].replace("$__rate_interval", "1m")
            with self.subTest(expression):
                rows = self.query(expression.replace("$database", DATABASE))
                self.assertTrue(rows)
                self.assertFalse(self.query(expression.replace("$database", "another")))
                for label in re.findall(r"{{(\w+)}}", target["legendFormat"]):
                    self.assertIn(label, rows[0]["metric"])

    def test_dashboard_lists_the_databases(self) -> None:
        variable = json.loads((MONITORING / "dashboard.json").read_text())["templating"]["list"][1]
        metric, label = re.findall(r"label_values\((\w+), (\w+)\)", variable["query"])[0]
        self.assertEqual(list(self.values(metric, label)), [DATABASE])


if __name__ == "__main__":
    unittest.main()
