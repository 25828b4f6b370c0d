"""Word count with Python's SDK on a job endpoint, with workers that are processes on this machine.

As a program, this file is the workers' boot command, in place of the one in Python's container.
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format, text_format


def run(
    endpoint: str, options: Mapping[str, str], input: Path, output: Path, parallelism: int
) -> float:
    """Writes `word: count` lines to files that start with `output`, and gives the seconds from
    building the pipeline to the job's end. `options` are more pipeline options, by name."""
    with tempfile.TemporaryDirectory() as folder:
        command = Path(folder, "boot")
        command.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__])} "$@"\n')
        command.chmod(0o755)
        settings = {
            "runner": "PortableRunner",
            "job_endpoint": endpoint,
            "environment_type": "PROCESS",
            "environment_config": json.dumps({"command": str(command)}),
            "parallelism": parallelism,
            # Python's lock keeps a worker to one core, so each slot gets its own.
            "sdk_worker_parallelism": parallelism,
            # Workers outlive a stage, since each takes seconds to start.
            "environment_cache_millis": 10_000,
            # Flink lifts no combiners, so the SDK has to.
            "experiments": "pre_optimize=all",
            "sdk_location": "container",
            "job_server_timeout": 300,
        }
        flags = [f"--{name}={value}" for name, value in {**settings, **options}.items()]
        started = time.perf_counter()
        with beam.Pipeline(options=PipelineOptions(flags, save_main_session=False)) as pipeline:
            _ = (
                pipeline
                | beam.io.ReadFromText(str(input))
                | beam.FlatMap(str.split).with_output_types(str)
                | beam.combiners.Count.PerElement()
                | beam.MapTuple(lambda word, count: f"{word}: {count}")
                | beam.io.WriteToText(str(output))
            )
        return time.perf_counter() - started


def boot() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--id", required=True)
    parser.add_argument("--provision_endpoint", required=True)
    flags, _ = parser.parse_known_args()
    with grpc.insecure_channel(flags.provision_endpoint) as channel:
        service = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
        request = beam_provision_api_pb2.GetProvisionInfoRequest()
        info = service.GetProvisionInfo(request, metadata=[("worker_id", flags.id)]).info
    os.environ |= {
        "WORKER_ID": flags.id,
        "PIPELINE_OPTIONS": json_format.MessageToJson(info.pipeline_options),
        "RUNNER_CAPABILITIES": " ".join(info.runner_capabilities),
        "CONTROL_API_SERVICE_DESCRIPTOR": text_format.MessageToString(info.control_endpoint),
        "LOGGING_API_SERVICE_DESCRIPTOR": text_format.MessageToString(info.logging_endpoint),
    }
    sdk_worker_main.main([])


if __name__ == "__main__":
    boot()
