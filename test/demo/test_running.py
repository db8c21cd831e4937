"""The demo from end to end, on a server."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("WM_DATA", TOP.parent / "shared" / "data"))
EQUAL = "equal a plain GROUP BY over the {:,} counted events"


def make_demo(*variables: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(["make", "-s", "-C", str(TOP), "demo", *variables], check=False,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")


def totals(output: str) -> dict[str, str]:
    """The row of wm_streams, by column."""
    names, _, cells = re.split(r"wm_streams:\s+", output)[1].splitlines()[:3]
    return {name.strip(): cell.strip() for name, cell in zip(names.split("|"), cells.split("|"))}


class Demo(unittest.TestCase):
    def demo(self, *variables: str) -> str:
        result = make_demo(*variables)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def real_file(self, name: str) -> str:
        if not (DATA / name).exists():
            self.skipTest(f"{DATA / name} is absent")
        return f"FILE={DATA / name}"

    def test_tour(self) -> None:
        output = self.demo()
        self.assertEqual(re.findall(r"closed windows (\d)", output), ["0", "1", "1", "2"])
        carts = [(int(n), revision) for n, revision
                 in re.findall(r"/cart +\| +(\d+) \| +\d+ \| +(\d)\n", output)]
        self.assertEqual(carts[2:], [(carts[0][0] + 1, "2")])
        self.assertRegex(output, r"future +\| .* \| /home")
        self.assertRegex(output, r"3202 \| +3200 \| +1 \| +1 \|")
        self.assertIn("WARNING", output)
        self.assertRegex(output, r"\| +1 \| +5 \| \{1,2,3,4,5\}")

    def test_own_file(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            path, results = Path(directory, "it's $a (file).csv"), Path(directory, "results.csv")
            path.write_bytes(("\ufeffExport\r\nWhen's it;Who;Sum\r\n"
                              "14.03.2024 10:00;o'\\. :x;1,5\r\n14.03.2024 12:00;b;2\r\n"
                              "14.03.2024 10:30;o'\\. :x;3\r\n;b;4\r\n01.01.2999 00:00;b;5\r\n"
                              ).encode())
            output = self.demo(f"FILE={path}", "TIME=when's it",
                               f"ARGS=--size 1h --zone Europe/Berlin --output {results}")
            self.assertEqual(results.read_text(encoding="utf-8").splitlines()[1:], [
                "2024-03-14 10:00:00+01,o'\\. :x,2,4.5,1.5,3,2",
                "2024-03-14 12:00:00+01,b,1,2,2,2,1"])
        self.assertEqual([totals(output)[f"{verdict}_total"]
                          for verdict in ("on_time", "late", "future", "invalid")],
                         ["2", "1", "1", "1"])

    def replay(self, text: str, *variables: str) -> str:
        with tempfile.NamedTemporaryFile("w") as file:
            print(text, file=file, flush=True)
            return self.demo(f"FILE={file.name}", *variables)

    def test_sorted_by_key(self) -> None:
        text = "shop,day,n\n" + "".join(f"{shop},{year}-{month:02}-15,1\n" for shop in "abc"
                                        for year in range(2019, 2023) for month in range(1, 13))
        self.assertIn(EQUAL.format(144), self.replay(text, "TIME=day"))
        output = self.replay(text, "TIME=day", "ARGS=--lateness 7d")
        self.assertEqual(totals(output)["too_late_total"], "94")

    def test_newest_first(self) -> None:
        text = '"Date","Time"\n' + "".join(f'"{year}","{year}-06-01","23:59:59.5"\n'
                                           for year in range(2020, 1890, -10))
        self.assertIn(EQUAL.format(13), self.replay(text, "TIME=Date,Time", "ARGS=--size 1s"))

    def test_print_in_any_locale(self) -> None:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes("t,k\n2024-03-14,Zürich\n".encode("utf-16"))
            output = subprocess.check_output(
                [TOP / "tools" / "demo", "--file", file.name, "--time=t", "--key=k", "--print",
                 "--encoding=utf-16"], env={**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0"})
        self.assertEqual(output.decode(), "time,key,value\n2024-03-14 00:00:00,Zürich,\n")

    def test_bad_option(self) -> None:
        with tempfile.NamedTemporaryFile("w") as file:
            print("t\n2024-03-14", file=file, flush=True)
            result = make_demo(f"FILE={file.name}", "TIME=t", "ARGS=--zone Atlantis")
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stdout, "demo: ERROR: .*Atlantis")

    def test_phones(self) -> None:
        output = self.demo(self.real_file("phones.csv"), "TIME=event_ms",
                           "ARGS=--size 1s --batch 1 --delay 100ms")
        self.assertEqual(totals(output)["late_total"], "26")
        self.assertIn(EQUAL.format(9600), output)

    def test_taxi(self) -> None:
        output = self.demo(self.real_file("taxi.csv"), "TIME=lpep_pickup_datetime",
                           "ARGS=--zone America/New_York --lateness 40d")
        self.assertEqual(totals(output)["events_total"], "68211")
        self.assertRegex(output, r"too_late +\| +\d+ \| +\d+ \| 2009-")
        self.assertIn(EQUAL.format(68211 - int(totals(output)["too_late_total"])), output)
