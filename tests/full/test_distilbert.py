"""The RunInference notebook on the real model, beside Python's transformers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import skip_if_missing
from conversation import Kernel
from examples import EXAMPLES, run_example

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ODD_ONES = [
    "",
    "?!",
    "Crème brûlée, naïve café: DÉLICIEUX",
    "这部电影很好 🙂",
    "a [SEP] in the\tmiddle, and a [MASK]",
    "Supercalifragilisticexpialidocious isn't a word.",
    "It goes on and on. " * 200,
]
# Mixed verdicts keep the scores away from 1, where a wrong network would hide.
OPINIONS = ["good", "bad", "long", "strange", "quiet", "what I expected", "a film", "fine, I guess"]
SENTENCES = ODD_ONES + [
    f"The {part} was {first}{rest}."
    for part in ["story", "acting", "ending"]
    for first in OPINIONS
    for rest in ["", ", but the rest was ordinary", " and the seats were red"]
]
TRANSFORMERS = """
import json, sys, transformers
classify = transformers.pipeline("text-classification", sys.argv[1], truncation=True)
json.dump(classify(json.load(sys.stdin)), sys.stdout)
"""


@pytest.fixture
def folder():
    """The same in each run, so that candle is not built again."""
    work = os.environ.get("BEAMCELL_MODEL_TESTS")
    skip_if_missing(not work and "BEAMCELL_MODEL_TESTS is not set, as .ci/full sets it")
    notebooks = Path(work, "notebooks")
    shutil.copytree(EXAMPLES / "distilbert", notebooks / "distilbert", dirs_exist_ok=True)
    return notebooks


def test_the_notebook_runs_and_agrees_with_transformers(folder):
    python = folder.parent / "transformers/bin/python"
    answer = subprocess.check_output(
        [python, "-c", TRANSFORMERS, MODEL], input=json.dumps(SENTENCES), text=True
    )
    expected = json.loads(answer)
    assert sum(it["score"] < 0.95 for it in expected) >= 5

    (folder / "sentences.json").write_text("\n".join(json.dumps({"text": it}) for it in SENTENCES))
    with Kernel(folder) as kernel:
        replies = run_example(kernel, "run_inference.ipynb", timeout=3600)
        assert "".join(it.stdout for it in replies).count("Loading the model") == 1
        found = kernel.run("""
            #[derive(Clone, Serialize, Deserialize)]
            struct Line { text: String }
            let texts = p.read_json_lines::<Line>("sentences.json").map(|it| it.text);
            show!(texts.run_inference(sentiment).map(|it| it.inference), n = 1000);""").table.rows
    assert [label for label, _ in found] == [it["label"] for it in expected]
    errors = [abs(float(ours[1]) - it["score"]) for ours, it in zip(found, expected, strict=True)]
    print(f"{len(errors)} sentences, whose scores differ by up to {max(errors):.1e}")
    assert max(errors) < 1e-4
