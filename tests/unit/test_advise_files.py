"""`podgate advise` on CSV files, with no cluster."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from webhook.cli.advise_view import Advice, as_lines
from webhook.cli.main import app
from webhook.model.profile import parse_profile
from webhook.operations.errors import CommandFailed
from webhook.operations.history.csv_file import read_csv
from webhook.operations.history.workload import Facts

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "spares.md").read_text(encoding="utf-8")
BEGIN = datetime(2025, 6, 29, 23, 58, tzinfo=UTC)
COUNTS = (10, 10, 12, 12, 11)


def rows(form, counts=COUNTS, begin=BEGIN):
    times = (begin + timedelta(minutes=each) for each in range(len(counts)))
    return "".join(
        form.format(t=t, n=n, s=int(t.timestamp()), days=t.timestamp() / 86400 + 25569) + "\n"
        for t, n in zip(times, counts, strict=True)
    )


ISO = "{t:%Y-%m-%dT%H:%M:%SZ},{n}"
CLEAN = "time,replicas\n" + rows(ISO)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "missing"))

    def save(text, encoding="utf-8"):
        (tmp_path / "web.csv").write_bytes(text.encode(encoding))
        return str(tmp_path / "web.csv")

    return save


def advise(*arguments, **options):
    return CliRunner().invoke(app, ["advise", *arguments], catch_exceptions=False, **options).stdout


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (rows("{s},{n}"), "utf-8"),
        (rows("{s}000,{n}.0"), "utf-8"),
        (rows("{days:.6f},{n}"), "utf-8"),
        ("".join(reversed(rows(ISO).splitlines(keepends=True))), "utf-8"),
        (CLEAN + CLEAN, "utf-8"),
        ("ts,replicas,response_time\n" + rows("{s},{n},7"), "utf-8"),
        ("time_ms,replicas\n" + rows("{s}000,{n}"), "utf-8"),
        (rows("{t:%Y%m%d%H%M},{n}"), "utf-8"),
        (rows("{t:%a %b %d %H:%M:%S} UTC {t:%Y},{n}"), "utf-8"),
        (rows("{t:%a %b %d %Y %H:%M:%S} GMT+0200,{n}", begin=BEGIN + timedelta(hours=2)), "utf-8"),
        ('sep=,\r\n"Time","max(x{a=""b""})"\r\n' + rows("{t:%Y-%m-%d %H:%M:%S},{n}\r"), "utf-8-sig"),
        ("Größe, Juni\n\nZeit;Anzahl;\n" + rows("{t:%d.%m.%Y %H:%M};{n},00;") + ";;\nSumme;55;\n", "cp1252"),
        ("Date\tTime\tCPU\tReplicas\n" + rows("{t:%m/%d/%y}\t{t:%I:%M %p}\t0.5\t{n}"), "utf-16"),
        ("# from the HPA\n,pods,at\n" + rows('{t:%M}, {n}, "{t:%b %d, %Y %H:%M} UTC"'), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_history(saved, text, encoding):
    history, zero = read_csv(saved(text, encoding), None, None), BEGIN.timestamp()

    assert [(begin - zero, end - zero, count) for begin, end, count in history.samples] == [
        (0, 120, 10),
        (120, 240, 12),
        (240, 300, 11),
    ]
    assert not history.warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,replicas\n", "no line has a time and a number"),
        ("1751241480,3\n", "at least two times"),
        (CLEAN.replace(",10", ",about 10", 1), "line 2: 'about 10' is not a plain number"),
        (CLEAN.replace(",11", ',"1,100"'), "line 6: '1,100' is not a plain number"),
        (CLEAN.replace(",11", ",1.100").replace(",", ";"), "line 6: '1.100' is not a plain number"),
        (rows("{t:%F %R} CEST,{n}"), "the time zone CEST is ambiguous"),
        (
            "time,spec,ready_pods\n" + rows(ISO + ",3"),
            "--column; those with numbers are 'spec', 'ready_pods'",
        ),
        (CLEAN.replace(",11", ",1,100"), "line 6 has 3 cells"),
        (CLEAN.replace(",11", ",-1"), "has -1 at 2025-06-30T00:02:00Z"),
        (CLEAN.replace("06-30T00:01", "06-31T00:01"), "line 5: '2025-06-31T00:01:00Z' is not a time"),
        (rows("{t:%H:%M},{n}"), "line 1: '23:58' is not a time"),
        (CLEAN + "2025-06-30T00:01:00Z,3\n", "line 7 has a second value"),
        ("13/01/2025,1\n01/14/2025,2\n", "some dates have the day first"),
        ("time,web,api\n" + rows(ISO + ",3"), "--column; those with numbers are 'web', 'api'"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(CommandFailed, match=cause):
        read_csv(saved(text), None, None)


@pytest.mark.parametrize("form", ["{t:%d/%m/%Y %H:%M},{n}", "{t:%m/%d/%Y %H:%M},{n}"])
def test_dates_that_read_both_ways_are_taken_as_days_in_a_row_with_a_warning(saved, form):
    history = read_csv(saved(rows(form, begin=BEGIN.replace(day=3))), None, None)

    assert history.minutes == 5
    assert "is taken as 2025-06-03T23:58:00Z" in history.warnings["AmbiguousDates"]


def test_missing_samples_are_gaps_but_a_row_for_each_change_has_none(saved):
    lines = rows(ISO, [5] * 20 + [""] + [5] * 19).splitlines(keepends=True)
    sampled = read_csv(saved("".join(lines[:5] + lines[15:])), None, None)
    changes = read_csv(saved("minute,replicas\n0,5\n1,6\n3,7\n200,5\n"), None, None)

    assert "2 gaps, the longest of 10m from 2025-06-30T00:03:00Z" in sampled.warnings["Gaps"]
    assert (sampled.minutes, changes.minutes, changes.warnings) == (29, 202, {})


@pytest.mark.parametrize(
    "text",
    ["time_ms,pods\n0,1\n60000,2\n", "seconds,pods\n20001.5,1\n20061.5,2\n", "minute,pods\n0,1\n1,2\n"],
)
def test_the_heading_gives_the_unit_of_the_times(saved, text):
    assert read_csv(saved(text), None, None).minutes == 2


def test_since_keeps_the_count_that_held_when_it_begins(saved):
    history = read_csv(saved("minute,replicas\n0,10\n900,20\n910,22\n960,10\n"), None, 7200)

    assert history.samples[0] == (840 * 60, 900 * 60, 10)


def test_the_json_has_each_percentage_for_the_chosen_column_and_time(saved):
    path = saved("time,web,api\n" + rows(ISO + ",3", (1, 20, 20, 25, 25, 25)))

    advice = json.loads(advise("-f", path, "--column=web", "--since=4m", "--start-seconds=120", "-ojson"))

    short = {each["percent"]: each["shortPodMinutes"] for each in advice["options"]}
    assert (short[0], short[10], short[25], advice["recommendation"]["percent"]) == (10, 6, 0, 25)


def test_the_examples_in_the_docs_are_real_output(saved):
    text = rows(ISO, [8] * 14 + [9, 10, 12, 14, 15, 16, 17, 18, 19] + [20] * 20 + [16] * 6 + [12] * 7)

    printed = advise("-f", saved(text), "--start-seconds=120")
    data = json.loads(advise("-f", "-", "--start-seconds=120", "-ojson", input=text))

    assert printed in PAGE
    assert yaml.safe_load(printed.partition(":\n\n")[2]) == {
        "spec": {
            "spares": {"state": "Standby", "percent": 25},
            "behavior": {"standby": {"wake": "OpenFirst"}},
        }
    }
    assert [
        key for key in (*data, *data["options"][0], *data["recommendation"]) if f"`{key}`" not in PAGE
    ] == []


def test_it_warns_that_spares_come_out_of_the_replicas_of_a_target_that_sets_them(saved):
    history = read_csv(saved(rows(ISO, (20, 20, 25, 25, 25))), None, None)
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "replicasFrom": "Target"}
    profile = parse_profile({"metadata": {"name": "web", "namespace": "shop", "uid": "1"}, "spec": spec})

    lines = as_lines(Advice(history, Facts(profile.spec.target, profile), 120))

    assert any(line.plain.startswith("First make those 25% more") for line in lines)


def test_it_says_when_spares_would_not_pay_and_has_nothing_to_paste(saved):
    printed = advise("-f", saved(rows(ISO, [4] * 9)), "--start-seconds=60")

    assert printed.splitlines()[-1].startswith("Spares would not pay")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--start-seconds=5", "give one source"),
        ("-f web.csv", "give --start-seconds"),
        ("-f no-such.csv --start-seconds=5", "no-such.csv: No such file"),
        ("-f web.csv --since=60w", "between 1s and 366d"),
        ("--prometheus=http://127.0.0.1:1 --start-seconds=5", "give a WORKLOAD, or a --query"),
        ("--prometheus=127.0.0.1:1 --query=up --start-seconds=5", "must be a URL"),
    ],
)
def test_flags_that_do_not_add_up_are_named(arguments, cause):
    with pytest.raises(CommandFailed, match=cause):
        advise(*arguments.split())
