"""Submitting to Dataflow, against a stand-in and beside Python's SDK."""

import json
import os
import re
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import grpc
import nbformat
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.portability.api import beam_job_api_pb2_grpc as job_grpc
from apache_beam.portability.api import beam_runner_api_pb2 as model
from apache_beam.runners.portability.portable_runner import JobServiceHandle
from conftest import skip_if_missing
from conversation import Kernel
from examples import EXAMPLES, run_example
from recording import eventually
from services.dataflow import DataflowStandIn, Fault
from services.loopback import free_ports

PIPELINE = """let p = Pipeline::new();
p.create(0..10_u64).map(|x| x.to_string()).write_text("gs://bucket/out/numbers");"""
LOCATIONS = {"project": "my-project", "region": "europe-west1", "temp_location": "gs://bucket/tmp"}
WORKER_OPTIONS = {
    "staging_location": "gs://other/staged files/",
    "job_name": "count-1",
    "num_workers": 2,
    "max_num_workers": 5,
    "autoscaling_algorithm": "THROUGHPUT_BASED",
    "machine_type": "n2-standard-4",
    "disk_size_gb": 50,
    "disk_type": "pd-ssd",
    "min_cpu_platform": "Intel Ice Lake",
    "network": "net",
    "subnetwork": "regions/europe-west1/subnetworks/sub",
    "no_use_public_ips": True,
    "worker_zone": "europe-west1-b",
    "service_account_email": "runner@example.com",
    "dataflow_kms_key": "projects/p/locations/l/keyRings/r/cryptoKeys/k",
    "flexrs_goal": "COST_OPTIMIZED",
    "number_of_worker_harness_threads": 3,
    "enable_hot_key_logging": True,
    "labels": "team=a",
    "experiments": "shuffle_mode=service",
    "dataflow_service_options": "enable_prime",
}


@pytest.fixture
def google():
    with DataflowStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def kernel(google, tmp_path):
    with Kernel(tmp_path, env=os.environ | google.environment()) as started:
        yield started


def calls(options):
    return "".join(f'.option("{name}", {json.dumps(it)})' for name, it in options.items())


def to_stand_in(google):
    return calls({"dataflow_endpoint": google.url, "gcs_endpoint": google.url, "no_auth": True})


def runner(google, **options):
    return f'Runner::dataflow("", ""){to_stand_in(google)}{calls(LOCATIONS | options)}'


def staged(google, job):
    """The pipeline, and its one environment."""
    url = job.request["environment"]["sdkPipelineOptions"]["options"]["pipelineUrl"]
    pipeline = model.Pipeline.FromString(google.objects[url])
    (environment,) = pipeline.components.environments.values()
    return url, pipeline, environment


def in_python(google, job, options, folder):
    skip_if_missing(None if "BEAMCELL_GOOGLE_CLIENTS" in os.environ else ".ci/full installs it")
    (folder / "sent.json").write_text(json.dumps(job.request))
    (folder / "pipeline.pb").write_bytes(google.objects[staged(google, job)[0]])
    flags = [f"--{name}" if it is True else f"--{name}={it}" for name, it in options.items()]
    command = [sys.executable, Path(__file__).with_name("dataflow_in_python.py")]
    printed = subprocess.check_output([*command, "sent.json", "pipeline.pb", *flags], cwd=folder)
    return json.loads(re.sub(rb"\.\d{10}\.\d{6}", b".TIME", printed))


@pytest.mark.parametrize(
    "options",
    [{"job_name": "plain"}, WORKER_OPTIONS, {"job_name": "stream", "disk_type": "pd-ssd"}],
    ids=["plain", "worker options", "streaming"],
)
def test_the_request_is_the_one_that_python_builds(google, kernel, tmp_path, options):
    is_streaming = options["job_name"] == "stream"
    chosen = runner(google, **options) + f".streaming({json.dumps(is_streaming)})"
    kernel.run(f"{PIPELINE}\np.submit({chosen})?;")
    (job,) = google.jobs
    assert (job.project, job.region) == ("my-project", "europe-west1")
    assert not any("authorization" in it.headers for it in google.requests if "/v1" in it.path)

    _, _, environment = staged(google, job)
    (worker,) = environment.dependencies
    assert worker.type_urn == "beam:artifact:type:url:v1"
    assert worker.role_urn == "beam:artifact:role:go_worker_binary:v1"
    artifact = model.ArtifactUrlPayload.FromString(worker.type_payload)
    assert sha256(google.objects[artifact.url]).hexdigest() == artifact.sha256
    image = model.DockerPayload.FromString(environment.payload).container_image
    assert image.startswith("gcr.io/cloud-dataflow/v1beta3/beam_go_sdk:")

    given = LOCATIONS | options | ({"streaming": True} if is_streaming else {})
    ours, pythons = in_python(google, job, given, tmp_path)
    # This keeps Python's workers to one core each.
    for holder in pythons["environment"], pythons["environment"]["sdkPipelineOptions"]["options"]:
        holder["experiments"].remove("use_multiple_sdk_containers")
    for request in ours, pythons:
        assert request.pop("clientRequestId") and request["environment"].pop("userAgent")
        request["environment"]["experiments"].sort()
        # Python also sends the default of every option that it knows.
        sent = request["environment"].pop("sdkPipelineOptions")["options"]
        names = {*given, "staging_location", "streaming", "pipelineUrl", "pipelineProtoHash"}
        request["options"] = {name: sent[name] for name in names - {"no_use_public_ips"}}
        request["options"]["experiments"] = sorted(sent["experiments"])
    assert ours == pythons


def metric(name, step, tentative=False, namespace="beamcell", **value):
    context = {"step": step, "namespace": namespace} | ({"tentative": "true"} if tentative else {})
    return {"name": {"origin": "user", "name": name, "context": context}, **value}


def wait_for_state(kernel, state):
    eventually(lambda: kernel.text("job.state()") == state)


def test_a_job_is_followed_and_cancelled(google, kernel):
    kernel.run(PIPELINE)
    submit = f"let job = p.submit({runner(google)})?;"
    kernel.run(submit, "submit")
    job = google.jobs[-1]
    console = f"https://console.cloud.google.com/dataflow/jobs/europe-west1/{job.id}"
    assert kernel.run("job").result.endswith(f"starting ({console}?project=my-project)")
    google.faults.append(Fault("GET", 503, "try later"))
    job.state = "RUNNING"
    wait_for_state(kernel, "running")

    for count in 3, 6:
        while len(job.messages) < count:
            job.say("BASIC", f"step {len(job.messages)}")
        lines = kernel.text('job.logs()?.join("\\n")').splitlines()
        assert [it.split(" ", 1)[1] for it in lines] == [f"BASIC: step {n}" for n in range(count)]

    job.metrics = [
        metric("seen", "a", scalar=3),
        metric("seen", "a", tentative=True, scalar=5),
        metric("seen", "b", tentative=True, scalar=4.0),
        metric("seen", "b", namespace="other", scalar=100),
        metric("sizes", "a", distribution={"count": 2, "sum": 9, "min": 4, "max": 5}),
        metric("sizes_MAX", "a", scalar=5),
    ]
    job.state = "DONE"
    reply = kernel.run("""let metrics = job.wait()?;
        let sizes = metrics.distribution("sizes").unwrap();
        let part = metrics.counter("sizes_MAX");
        print!("{:?}", (metrics.counter("seen"), sizes.count, sizes.sum, sizes.min, part));""")
    assert reply.stdout == "(7, 2, 9, 4, 0)"

    kernel.run(submit, "submit")
    google.faults.append(Fault("PUT /v1b3", 403, "not yours"))
    assert "did not cancel the job: not yours (403" in kernel.fail("job.cancel()?")
    kernel.run("job.cancel()?;")
    assert google.jobs[-1].state == "CANCELLED" and "was cancelled" in kernel.fail("job.wait()?")

    kernel.run(submit, "submit")
    for text in "the cause", "again", "Workflow failed":
        google.jobs[-1].say("ERROR", text)
    google.jobs[-1].state = "FAILED"
    assert "the cause\nWorkflow failed\nSee https://console" in kernel.fail("job.wait()?")


def test_failed_requests_are_explained_and_start_no_second_job(google, kernel):
    kernel.run(PIPELINE)
    submit = f"p.submit({runner(google, job_name='once')})?;"
    google.faults.append(Fault("POST /upload", 403, "no access to the bucket"))
    error = kernel.fail(submit)
    assert "cannot upload gs://bucket/tmp/once." in error and "no access to the bucket" in error
    google.faults.append(Fault("POST /v1b3", 403, "Dataflow API has not been used"))
    assert "refused the job: Dataflow API has not been used" in kernel.fail(submit)
    google.faults += [Fault("POST /v1b3", 500, "internal") for _ in range(4)]
    assert "It may have started, so look for `once`" in kernel.fail(submit)
    assert google.jobs == []

    google.faults += [Fault("POST /upload", 503, "busy"), Fault("POST /v1b3", 503, "lost", True)]
    kernel.run(submit)
    assert "is running under the name `once`" in kernel.fail(submit)
    assert len(google.jobs) == 1 and google.faults == []


def test_bad_settings_are_refused_before_anything_is_sent(google, kernel):
    kernel.run(PIPELINE)
    refusals = [
        ({"project": ""}, "`project` has to be set"),
        ({"region": "../other"}, "`region` takes small letters"),
        ({"job_name": "Word Count"}, "`job_name` takes small letters"),
        ({"temp_location": "tmp"}, "`temp_location` has the form `gs://bucket/folder`"),
        ({"num_workers": "many"}, "`num_workers` has to be a whole number"),
        ({"num_workers": 3, "max_num_workers": 2}, "cannot be more than `max_num_workers`"),
        ({"worker_zone": "a", "worker_region": "b"}, "cannot be set with `worker_region`"),
        ({"autoscaling_algorithm": "BASIC"}, "has to be NONE or THROUGHPUT_BASED"),
        ({"experiments": "disable_runner_v2"}, "needs Runner v2"),
        ({"template_location": "gs://bucket/template"}, "is not supported"),
        ({"no_auth": False}, "or `http://` with `no_auth`"),
    ]
    runners = [runner(google, **options) for options, _ in refusals]
    runners.append(runner(google) + ".workers(Workers::Process)")
    each = 'println!("{}", p.submit(it).unwrap_err())'
    errors = kernel.run(f"for it in [{', '.join(runners)}] {{ {each} }}").stdout.splitlines()
    wanted = [message for _, message in refusals] + ["workers are containers"]
    assert [(a, b) for a, b in zip(wanted, errors, strict=True) if a not in b] == []
    for local in ['create([1]).write_text("out")', 'read_text("in").write_text("gs://bucket/out")']:
        submit = f"let q = Pipeline::new();\nq.{local};\nq.submit({runner(google)})?"
        assert "which is on this machine" in kernel.fail(submit)
    assert google.requests == []

    foreign = "n2-standard-1" if os.uname().machine == "aarch64" else "t2a-standard-1"
    submit = f"p.submit({runner(google, machine_type=foreign)})?"
    assert "its binary is for another system" in kernel.fail(submit)
    assert google.jobs == [] and google.objects == {}


def run_on_prism(google, job, folder):
    """Does what Dataflow's workers would: Go's boot program fetches the binary, and runs it."""
    _, pipeline, environment = staged(google, job)
    (worker,) = environment.dependencies
    url = model.ArtifactUrlPayload.FromString(worker.type_payload).url
    (folder / "worker").write_bytes(google.objects[url])
    worker.type_urn = "beam:artifact:type:file:v1"
    worker.type_payload = model.ArtifactFilePayload(path=str(folder / "worker")).SerializeToString()
    boot = folder / "boot"
    # Prism puts quotes in the arguments, as if for a shell.
    boot.write_text('#!/bin/sh\neval exec "$BEAMCELL_GO_BOOT" --semi_persist_dir="$PWD" "$@"\n')
    boot.chmod(0o755)
    environment.urn = "beam:env:process:v1"
    environment.payload = model.ProcessPayload(command=str(boot)).SerializeToString()

    (port,) = free_ports(1)
    command = ["prism", f"-job_port={port}", "-serve_http=false"]
    variables = os.environ | google.environment()
    prism = subprocess.Popen(command, cwd=folder, env=variables, start_new_session=True)
    try:
        channel = grpc.insecure_channel(f"localhost:{port}")
        grpc.channel_ready_future(channel).result(60)
        service = job_grpc.JobServiceStub(channel)
        job_id, *_ = JobServiceHandle(service, PipelineOptions([])).submit(pipeline)
        states = service.GetStateStream(job_api.GetJobStateRequest(job_id=job_id), timeout=120)
        assert [it.state for it in states][-1] == job_api.JobState.DONE
    finally:
        os.killpg(prism.pid, 9)
        prism.wait()


def test_the_notebook_submits_only_with_a_project_and_its_job_runs(google, kernel, tmp_path):
    skip_if_missing(None if shutil.which("prism") else "Prism is not installed")
    name = "dataflow_word_count.ipynb"
    run_example(kernel, name)
    assert google.requests == []

    cells = [it for it in nbformat.read(EXAMPLES / name, as_version=4).cells if "outputs" in it]
    first = next(at for at, it in enumerate(cells) if "let project" in it.source)
    edits = {
        'project = ""': 'project = "my-project"',
        'bucket = ""': 'bucket = "bucket"',
        "Runner::dataflow(project, region)": "Runner::dataflow(project, region)"
        + to_stand_in(google),
    }
    google.objects["gs://apache-beam-samples/shakespeare/kinglear.txt"] = b"Never, never, never!\n"
    for cell in cells[first:]:
        for old, new in edits.items():
            cell.source = cell.source.replace(old, new)
        request = kernel.send(cell.source, cell.id)
        if "run_on(" in cell.source:
            (job,) = eventually(lambda: google.jobs, 300)
            run_on_prism(google, job, tmp_path)
            job.state = "DONE"
        reply = kernel.wait(request)
        assert reply.content["status"] == "ok", reply.error
    assert reply.table.values == ["never: 3"]
