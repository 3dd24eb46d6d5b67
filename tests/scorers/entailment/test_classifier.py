"""Finding, converting, running and caching a model."""

import json

import huggingface_hub.constants
import numpy as np
import pytest

from evalkit.errors import UsageError
from evalkit.scorers.entailment.classifier import Classifier
from tests.support.entailment import write_deberta, write_matcher

# What transformers 5.27 and PyTorch 2.13 give for the same weights, in 32-bit floats.
REFERENCE = {
    ("abc", "d"): (0.3810, 0.4327),
    ("cba", "d"): (0.3237, 0.4708),
    ("thequickbrownfoxjumpsoverthelazydog", "dog"): (0.0588, 0.6517),
    ("thequickbrownfoxjumpsoverthe", "fox"): (0.0337, 0.3593),
}
PAIRS = [(" ".join(premise), " ".join(claim)) for premise, claim in REFERENCE]


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


def test_a_converted_model_agrees_with_pytorch_whatever_else_is_in_the_batch(tmp_path):
    together = Classifier(str(write_deberta(tmp_path / "one"))).classify(PAIRS)
    other = Classifier(str(write_deberta(tmp_path / "other")))
    assert np.array(together) == pytest.approx(np.array(list(REFERENCE.values())), abs=0.02)
    assert np.array([other.classify([pair])[0] for pair in PAIRS]) == pytest.approx(
        np.array(together), abs=1e-3
    )


def test_a_long_premise_is_cut_but_a_long_claim_is_refused(tmp_path):
    classifier = Classifier(str(write_deberta(tmp_path / "model")))
    assert len(classifier.classify([("a " * 100, "b")])) == 1
    with pytest.raises(UsageError, match="limit of 48 tokens"):
        classifier.classify([("a", "b " * 100)])


def test_scores_are_cached_without_their_text_until_the_model_changes(tmp_path, cache_folder):
    folder, pair = write_matcher(tmp_path / "model", "hunter2 other"), ("hunter2", "hunter2")
    first = Classifier(str(folder)).classify([pair])
    again = Classifier(str(folder))
    assert again.classify([pair]) == first and "_session" not in vars(again)
    assert not any(b"hunter2" in file.read_bytes() for file in cache_folder.rglob("*.sqlite"))
    (folder / "config.json").write_text(json.dumps({"id2label": {0: "entailment", 1: "neutral", 2: "other"}}))
    assert first[0][0] > 0.9 > 0.1 > Classifier(str(folder)).classify([pair])[0][0]


def test_a_downloaded_model_is_found_by_name_with_no_network(tmp_path):
    repository, commit = tmp_path / "hub" / "models--team--matcher", "a" * 40
    write_matcher(repository / "snapshots" / commit, "rain")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    assert Classifier("team/matcher").classify([("rain", "rain")])[0][0] > 0.9


@pytest.mark.parametrize(
    ("labels", "missing", "message"),
    [
        (("LABEL_0", "LABEL_1"), None, 'must name "entailment"'),
        (("entailment",), None, "and another label"),
        (("entailment", "not_entailment"), None, "one number for each label"),
        (("entailment", "neutral", "contradiction"), "tokenizer.json", "no tokenizer.json"),
        (("entailment", "neutral", "contradiction"), "model.onnx", "export another model to ONNX"),
    ],
)
def test_a_model_that_cannot_serve_says_why(tmp_path, labels, missing, message):
    folder = write_matcher(tmp_path / "model", "rain", labels)
    if missing:
        (folder / missing).unlink()
    with pytest.raises(UsageError, match=message):
        Classifier(str(folder)).classify([("rain", "rain")])


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"id2label": {},}', "config.json is not JSON"), ('{"id2label": {"1": "entailment"}}', "count from 0")],
)
def test_a_config_that_was_edited_wrongly_says_so(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        Classifier(str(tmp_path))
