import json
from contextlib import nullcontext

import pytest

from benchmarks import recall

PARAGRAPH = {"context": "The dog barks.", "qas": [{"question": "Who barks?"}]}


@pytest.mark.parametrize(
    ("option", "setting"),
    [("--rerank", "LOCAL_RERANKER"), ("--embeddings=local", "LOCAL_EMBEDDER")],
)
def test_there_is_no_figure_without_the_model_that_it_is_for(
    tmp_path, settings, monkeypatch, capsys, option, setting
):
    data = tmp_path / "squad.json"
    data.write_text(json.dumps({"data": [{"paragraphs": [PARAGRAPH]}]}))
    setattr(settings, setting, str(tmp_path))
    monkeypatch.setattr(recall, "services", nullcontext)  # The session's are running.
    monkeypatch.setattr("sys.argv", ["recall", str(data), option])

    with pytest.raises(SystemExit, match=f"TURNKEEP_{setting}"):
        recall.main()

    assert capsys.readouterr().out == ""
