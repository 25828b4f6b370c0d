"""Prints two jobs, in the same spelling: one that was sent to Dataflow, and the one that Python's
SDK builds for the same pipeline. It is a dry run, which makes no client.

Usage: dataflow_in_python.py SENT.json PIPELINE.pb FLAG...
"""

import json
import os
import site
import sys
from hashlib import sha256
from pathlib import Path


def main(sent, staged, *flags):
    site.addsitedir(os.environ["BEAMCELL_GOOGLE_CLIENTS"])
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.portability.api import beam_runner_api_pb2 as model
    from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
    from apache_beam.runners.dataflow.internal import apiclient
    from google.cloud import dataflow
    from google.protobuf.json_format import MessageToDict

    staged = Path(staged).read_bytes()
    options = PipelineOptions([*flags, "--dry_run=True", "--no_auth"])
    job = DataflowRunner().run_pipeline(None, options, model.Pipeline.FromString(staged)).job
    job.proto.environment = apiclient.Environment(
        packages=["worker"],
        options=options,
        environment_version=apiclient._FNAPI_ENVIRONMENT_MAJOR_VERSION,
        proto_pipeline_staged_url=f"{job.google_cloud_options.staging_location}/pipeline.pb",
        proto_pipeline=job.proto_pipeline,
        pipeline_proto_hash=sha256(staged).hexdigest(),
    ).proto
    # This refuses a field or a value that Google's schema does not have.
    ours = dataflow.Job.from_json(Path(sent).read_text())
    print(json.dumps([MessageToDict(dataflow.Job.pb(it)) for it in (ours, job.proto)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
