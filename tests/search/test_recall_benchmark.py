import json
import subprocess
import sys

import pytest

from tests.support.stack import ROOT, clean_environment

PARAGRAPH = {"context": "The dog barks.", "qas": [{"question": "Who barks?"}]}


@pytest.mark.parametrize(
    ("option", "setting"),
    [("--rerank", "TURNKEEP_LOCAL_RERANKER"), ("--embeddings=local", "TURNKEEP_LOCAL_EMBEDDER")],
)
def test_there_is_no_figure_without_the_model_that_it_is_for(tmp_path, option, setting):
    data = tmp_path / "squad.json"
    data.write_text(json.dumps({"data": [{"paragraphs": [PARAGRAPH]}]}))

    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.recall", data, option],
        cwd=ROOT,
        env=clean_environment() | {setting: str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stdout) == (1, "")
    assert setting in done.stderr
