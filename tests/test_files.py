"""Tables in files and buckets, checked against polars and a real S3 server."""

import gzip
import io
import os
import shutil
import subprocess
import time
from datetime import datetime

import boto3
import polars as pl
import pytest
from botocore.exceptions import BotoCoreError, ClientError
from conftest import skip_if_missing
from conversation import Kernel
from services.loopback import free_ports

TRIPS = """
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Trip { pickup: Timestamp, fare: f64, zone_id: String, borough: Option<String> }
    let p = Pipeline::new();
"""
ROWS = [
    ["2019-03-23T20:21:09Z", "7.5", "007", "Queens, NY"],
    ["2019-03-04T16:11:55Z", "1200.25", "120", None],
]
CLEAN = """pickup,fare,zone_id,borough
2019-03-23 20:21:09,7.5,007,"Queens, NY"
2019-03-04 16:11:55,1200.25,120,
"""
HEADER, BODY = CLEAN.split("\n", 1)


def with_dates(first, second):
    return CLEAN.replace("2019-03-23", first).replace("2019-03-04", second)


SAVED = {
    "clean": CLEAN,
    "mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "semicolons": CLEAN.replace(",", ";").replace("s; ", "s, ").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t").replace("s\t ", "s, "),
    "spaced": CLEAN.replace(",", ", ").replace("s,  ", "s, "),
    "case": "Pickup,FARE,Zone ID,Borough\n" + BODY,
    "blank": f"\n{HEADER}\n\n{BODY},,,\n\n",
    "title": f"Trips in March\n\n{CLEAN}",
    "padded_title": f"Trips in March,,,\n{CLEAN}",
    "day_first": with_dates("23/03/2019", "04/03/2019"),
    "month_first": with_dates("3/23/2019", "3/4/2019"),
    "dots": with_dates("23.03.2019", "04.03.2019"),
    "month_names": with_dates("23 Mar 2019", "4 Mar 2019"),
}
EXPECTED = pl.DataFrame(
    {
        "pickup": [datetime.fromisoformat(row[0]) for row in ROWS],
        "fare": [7.5, 1200.25],
        "zone_id": ["007", "120"],
        "borough": ["Queens, NY", None],
    }
)


def test_a_table_reads_the_same_however_it_was_saved(kernel):
    for name, text in SAVED.items():
        (kernel.folder / f"{name}.csv").write_bytes(text.encode())
    names = ", ".join(f'"{name}.csv"' for name in SAVED)
    tables = kernel.run(f"""{TRIPS}
        for name in [{names}] {{
            show!(p.read_csv::<Trip>(name));
            show!(p.read_csv::<Row>(name));
        }}""").tables
    clean = tables[0]
    assert [row[1:3] for row in clean.rows] == [row[1:3] for row in ROWS]
    assert "2019-03-04" in clean.rows[1][0] and clean.rows[0][3] == "Queens, NY"
    for name, typed, untyped in zip(SAVED, tables[::2], tables[1::2], strict=True):
        assert typed.rows == untyped.rows == clean.rows, name


def test_what_cannot_be_read_is_named(kernel):
    (kernel.folder / "either.csv").write_text(with_dates("01/02/2019", "04/03/2019"))
    (kernel.folder / "bad.csv").write_text(CLEAN.replace("1200.25", "free"))
    (kernel.folder / "bad.jsonl").write_text('{"n": 1}\n{"n": 2\n')
    kernel.run(TRIPS)
    ambiguous = kernel.fail('show!(p.read_csv::<Trip>("either.csv"))')
    assert "01/02/2019" in ambiguous and "day_first" in ambiguous
    told = kernel.run('show!(p.read_csv::<Trip>(Input::new("either.csv").day_first(true)))')
    assert "2019-02-01" in told.table.rows[0][0]
    assert "bad.csv, line 3, column `fare`" in kernel.fail('show!(p.read_csv::<Trip>("bad.csv"))')
    assert "bad.jsonl, line 2" in kernel.fail('show!(p.read_json_lines::<Row>("bad.jsonl"))')
    good, bad = kernel.run("""
        let (good, bad) = p.try_read_csv::<Trip>("bad.csv");
        show!(good.map(|it| it.fare), bad.map(|it| (it.line, it.column)))""").tables
    assert (good.values, bad.rows) == (["7.5"], [["3", "fare"]])


def test_what_is_written_reads_back_here_and_in_polars(kernel):
    (kernel.folder / "in.csv").write_text(CLEAN)
    EXPECTED.write_parquet(kernel.folder / "theirs.parquet", compression="zstd")
    source, *copies = kernel.run(f"""{TRIPS}
        let trips = p.read_csv::<Trip>("in.csv");
        trips.write_csv("out/a.csv.gz");
        trips.write_json_lines("out/b.jsonl.zst");
        trips.write_parquet("out/c");
        p.run()?;
        show!(trips, p.read_csv::<Trip>("out/a*"), p.read_json_lines::<Trip>("out/b*"),
            p.read_parquet::<Trip>("out/c*"), p.read_parquet::<Row>("theirs.parquet"),
            p.read_parquet::<Trip>("theirs.parquet"), p.read_frame::<Trip>(&collect!(trips)?))
        """).tables
    assert [copy.rows for copy in copies] == [source.rows] * 6
    csv, _, parquet = sorted((kernel.folder / "out").glob("[a-c]*"))
    assert pl.read_parquet(parquet).equals(EXPECTED)
    text = io.BytesIO(gzip.decompress(csv.read_bytes()))
    assert pl.read_csv(text, schema=EXPECTED.schema).equals(EXPECTED)


def test_a_full_disk_fails_the_run_and_leaves_the_earlier_output(kernel):
    def write(rows):
        return f'let p = Pipeline::new(); p.create(0..{rows}).write_text("out/n"); p.run()?;'

    kernel.run(write(2), "cell")
    # A limit on the size of files fails a write as a full disk does, and needs no privilege.
    kernel.run("""
        unsafe extern "C" {
            fn setrlimit(resource: i32, limits: &[u64; 2]) -> i32;
            fn signal(number: i32, handler: usize) -> usize;
        }
        const SIGXFSZ: i32 = 25; const SIG_IGN: usize = 1; const RLIMIT_FSIZE: i32 = 1;
        unsafe { signal(SIGXFSZ, SIG_IGN); setrlimit(RLIMIT_FSIZE, &[100_000; 2]); }""")
    error = kernel.fail(write(1_000_000), "cell")
    assert "cannot write to" in error and "File too large" in error
    out = kernel.folder / "out"
    assert sorted(path.name for path in out.iterdir()) == [".n.manifest", "n-00000-of-00001"]
    assert (out / "n-00000-of-00001").read_text() == "0\n1\n"


@pytest.fixture
def s3(tmp_path):
    """A MinIO server with the bucket `data`: a client, and the environment that names it."""
    skip_if_missing(None if shutil.which("minio") else "minio is not installed")
    address = f"127.0.0.1:{free_ports(1)[0]}"
    user, password = "tester", "tester-password"
    settings = {"ROOT_USER": user, "ROOT_PASSWORD": password, "UPDATE": "off", "BROWSER": "off"}
    server = subprocess.Popen(
        ["minio", "server", "--quiet", "--address", address, "--certs-dir", "certs", "objects"],
        cwd=tmp_path,
        env=os.environ | {f"MINIO_{name}": value for name, value in settings.items()},
    )
    try:
        url = f"http://{address}"
        session = boto3.Session(user, password, region_name="us-east-1")
        client, deadline = session.client("s3", endpoint_url=url), time.monotonic() + 60
        while True:
            try:
                client.create_bucket(Bucket="data")
                break
            except (BotoCoreError, ClientError):
                assert time.monotonic() < deadline
                time.sleep(0.2)
        names = ["ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ENDPOINT", "ALLOW_HTTP"]
        values = [user, password, url, "true"]
        yield client, {f"AWS_{name}": value for name, value in zip(names, values, strict=True)}
    finally:
        server.kill()
        server.wait()


def test_a_bucket_is_read_and_written(s3, tmp_path):
    client, environment = s3
    client.put_object(Bucket="data", Key="in/1.csv", Body=CLEAN)
    client.put_object(Bucket="data", Key="in/2.csv.gz", Body=gzip.compress(CLEAN.encode()))
    client.put_object(Bucket="data", Key="out/trips-notes.txt", Body="mine")
    with Kernel(tmp_path, env=os.environ | environment) as kernel:
        kernel.run(f"""{TRIPS}
            let trips = p.read_csv::<Trip>("s3://data/in/*");
            trips.write_parquet("s3://data/out/trips");
            p.run()?;""")
        client.delete_object(Bucket="data", Key="in/2.csv.gz")
        back = kernel.run('p.run()?; show!(p.read_parquet::<Trip>("s3://data/out/*.parquet"))')
        assert len(back.table.rows) == 2
        assert "s3://data/none.csv" in kernel.fail('show!(p.read_text("s3://data/none.csv"))')
    listed = client.list_objects_v2(Bucket="data", Prefix="out/trips")["Contents"]
    shard, notes = sorted((it["Key"] for it in listed), key=lambda key: key.endswith(".txt"))
    assert notes == "out/trips-notes.txt"
    body = client.get_object(Bucket="data", Key=shard)["Body"].read()
    assert pl.read_parquet(body).equals(EXPECTED)
