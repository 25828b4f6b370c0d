"""Beam's test vectors, from its installed package, against the coders that a worker declares."""

import json
import os
import subprocess
from importlib.metadata import distribution

import yaml
from conftest import REPOSITORY


def test_the_standard_coders_pass_beams_vectors(tmp_path):
    source = distribution("apache-beam").locate_file(
        "apache_beam/portability/api/standard_coders.yaml"
    )
    vectors = tmp_path / "vectors.json"
    cases = list(yaml.safe_load_all(source.read_text(encoding="utf-8")))
    vectors.write_text(json.dumps(cases, default=str))
    tested = subprocess.run(
        ["cargo", "test", "--locked", "--package=beamcell-coders", "--", "--include-ignored"],
        env=os.environ | {"BEAM_CODER_VECTORS": str(vectors)},
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )
    assert "2 passed; 0 failed" in tested.stdout, tested.stdout + tested.stderr
