"""`ib::clusters`, with real Flinks. Their jobs are Python's, so that only the cluster is tested."""

import os
import shutil
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import flink_python
import psutil
import pytest
from conftest import skip_if_missing
from conversation import Kernel
from inspecting import Inspector
from playwright.sync_api import expect
from recording import eventually
from services.flink import StockFlink, ask
from test_inspector_browser import inspect, lab

START = "let cluster = ib::clusters::local().task_managers({}).slots(2).start()?;"
TEXT = "to be or\nnot to be\n" * 1000


@pytest.fixture(scope="module")
def stock():
    skip_if_missing(StockFlink.missing())
    with StockFlink() as flink:
        yield flink


def host(kernel):
    return psutil.Process(int(kernel.text("std::process::id()")))


def pids(kernel):
    return kernel.run("cluster.describe()?").table.rows[0][4].split(", ")


def have_ended(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_alive, processes))


def listening(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections()
            addresses |= {it.laddr.ip for it in sockets if it.status == psutil.CONN_LISTEN}
    return addresses


def workers(task_manager):
    return psutil.Process(int(task_manager)).children(recursive=True)


def count_words(endpoint, folder, parallelism):
    (folder / "in.txt").write_text(TEXT)
    flink_python.run(endpoint, {}, folder / "in.txt", folder / "counts", parallelism)
    lines = [line for it in folder.glob("counts-*") for line in it.read_text().splitlines()]
    assert sorted(lines) == sorted(f"{word}: {n}" for word, n in Counter(TEXT.split()).items())


def test_a_job_outlives_a_task_manager_and_nothing_outlives_the_host(kernel, tmp_path):
    kernel.run(START.format(2), "start")
    url, first, parent = kernel.text("cluster.url()"), pids(kernel), host(kernel)
    described = kernel.run("ib::clusters::describe()")
    assert described.table.rows == [[url, "own (local)", "true", "2", ", ".join(first), *"440"]]
    assert f'<a href="{url}"' in described.displays[0]["text/html"]
    assert ask(url, "config")["flink-version"] == "1.20.3"

    kernel.run(START.format(2), "start")
    assert (kernel.text("cluster.url()"), pids(kernel)) == (url, first)

    with ThreadPoolExecutor() as pool:
        job = pool.submit(count_words, kernel.text("cluster.job_endpoint()?"), tmp_path, 3)
        eventually(lambda: job.done() or workers(first[0]), 300)
        assert listening(parent.children(recursive=True)) == {"127.0.0.1"}
        logs = Path(kernel.text("cluster.describe()?.logs.display()"))
        assert sum(it.stat().st_size for it in logs.glob("tmp/jm_*/**/blob_*")) < 10e6
        psutil.Process(int(first[0])).kill()
        assert "has other settings, and running jobs" in kernel.fail(START.format(1))
        job.result()
    (summary,) = ask(url, "jobs")["jobs"]
    assert ask(url, f"jobs/{summary['id']}/exceptions")["exceptionHistory"]["entries"]
    assert pids(kernel)[0] != first[0] and pids(kernel)[1] == first[1]

    started = parent.children(recursive=True)
    parent.kill()
    eventually(lambda: have_ended(started))
    assert (logs / "jobmanager.log").stat().st_size and not (logs / "tmp").exists()


def test_other_settings_replace_a_cluster_and_an_interrupt_leaves_none(kernel):
    assert "`slots` has to be from 1 to 256" in kernel.fail(
        "ib::clusters::local().slots(0).start()?"
    )
    parent = host(kernel)
    assert "Interrupted" in kernel.interrupt(START.format(1), "Starting Flink").error
    assert parent.children() == []

    kernel.run(START.format(1), "start")
    old = parent.children()
    kernel.run(START.format(1).replace("slots(2)", "slots(3)"), "start")
    assert have_ended(old) and len(parent.children()) == len(old)
    assert kernel.run("ib::clusters::describe()").table.rows[0][5] == "3"

    kernel.run("ib::clusters::cleanup_all();")
    assert parent.children() == []
    assert "was cleaned up" in kernel.fail("ib::clusters::set_default(&cluster)?")


def test_a_stock_flink_gets_beams_jars_and_is_left_running(kernel, stock, tmp_path):
    kernel.run(f'let cluster = ib::clusters::attach("{stock.url}/#/overview")?;')
    kernel.run(f'assert_eq!(cluster, ib::clusters::attach("{stock.url}")?);')
    listed = {"url": stock.url, "name": None, "isDefault": False, "problem": None}
    listed |= {"taskManagers": 1, "slots": 2, "freeSlots": 2, "runningJobs": 0}
    inspector, parent = Inspector(kernel), host(kernel)
    assert inspector.ask("clusters") == [listed]
    kernel.run("ib::clusters::set_default(&cluster)?;")
    assert inspector.ask("clusters") == [listed | {"isDefault": True}]

    with ThreadPoolExecutor() as pool:
        job = pool.submit(count_words, kernel.text("cluster.job_endpoint()?"), tmp_path, 1)
        eventually(lambda: job.done() or workers(stock.processes[1].pid), 300)
        theirs = [psutil.Process(it.pid) for it in stock.processes]
        assert listening(theirs + parent.children()) == {"127.0.0.1"}
        job.result()

    kernel.run("ib::clusters::cleanup(&cluster);")
    assert parent.children() == [] and inspector.ask("clusters") == []
    assert ask(stock.url, "overview")["taskmanagers"] == 1


def test_the_inspector_lists_a_cluster_and_says_when_it_is_gone(stock, tmp_path):
    cells = [f'ib::clusters::attach("{stock.url}")?;', "ib::clusters::cleanup_all();"]
    with lab(tmp_path, {"a.ipynb": cells}) as notebook:
        notebook.run("attach")
        listed = inspect(notebook).get_by_role("list", name="Clusters")
        expect(listed).to_contain_text("attached · 1 task manager · 2 of 2 slots free")
        expect(listed.get_by_role("link")).to_have_attribute("href", stock.url)
        stock.kill()
        expect(listed).to_contain_text("no Flink answers", timeout=60_000)
        notebook.run("cleanup_all")
        expect(listed).to_have_count(0, timeout=60_000)


def test_prism_is_started_once_and_on_loopback(kernel):
    skip_if_missing(None if shutil.which("prism") else "Prism is not installed")
    kernel.run("let p = Pipeline::new();\nlet numbers = p.create(0..3_u64);")
    parent, seen = host(kernel), []
    for _ in range(2):
        kernel.run("ib::clear_cache();")
        reply = kernel.run("show!(numbers, runner = Runner::prism().workers(Workers::Loopback));")
        assert sorted(reply.table.values) == ["0", "1", "2"]
        seen.append([it for it in parent.children() if it.name() == "prism"])
    assert seen[0] == seen[1] and listening(seen[0]) == {"127.0.0.1"}
    kernel.run("ib::clusters::cleanup_all();")
    assert have_ended(seen[0])


def test_what_is_missing_is_named(tmp_path):
    with socket.socket() as closed, Kernel(tmp_path) as kernel:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"no Flink answers at {url}" in kernel.fail(f'ib::clusters::attach("{url}")?')
        secure = url.replace("http", "https")
        assert "For TLS" in kernel.fail(f'ib::clusters::attach("{secure}")?')

        def start_with(**variables):
            calls = [f'std::env::set_var("{name}", "{it}");' for name, it in variables.items()]
            return kernel.fail(f"unsafe {{ {' '.join(calls)} }}\nib::clusters::start()?;")

        assert "has no jar of Beam's runner" in start_with(BEAMCELL_FLINK_JARS=tmp_path)
        error = start_with(BEAMCELL_FLINK_JARS="", BEAMCELL_HOME=tmp_path, JAVA_HOME=tmp_path)
        assert "java` is not found; Flink needs a JDK 17" in error
        java_home = Path(shutil.which("java")).resolve().parent.parent
        assert "`mvn` is not found" in start_with(JAVA_HOME=java_home, PATH=tmp_path)

    without = os.environ | {"JAVA_HOME": str(tmp_path)}
    report = subprocess.run(["beamcell", "doctor"], env=without, capture_output=True, text=True)
    assert "optional Java: Flink needs a JDK 17" in report.stdout
