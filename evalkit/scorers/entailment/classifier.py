"""Finds a model's files, and runs it with ONNX Runtime. Only the model's own process imports this."""

import json
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
from filelock import FileLock
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from tokenizers import Tokenizer

from evalkit.errors import UsageError
from evalkit.files.disk import read_text
from evalkit.scorers.entailment import deberta
from evalkit.text.jsontext import digest
from evalkit.text.plain import fold

# Raise it when a model would give other scores, so that what is cached is not used.
_CACHE_VERSION = 1
_MOST_TOKENS = 512
_TOKENS_IN_BATCH = 512
_MOST_THREADS = 8
_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_ENTAILED = ("entailment", "entailed", "supported", "consistent")


class Classifier:
    """Scores pairs of a premise and a claim. The weights are loaded only for a pair that is not cached."""

    def __init__(self, name: str) -> None:
        self._config = _read_json(config := _find_file(name, "config.json"))
        self._labels = _find_labels(self._config)
        self._vocabulary = _find_file(name, "tokenizer.json")
        convertible = ["model.safetensors"] if deberta.is_deberta_v3(self._config) else []
        self._weights = _find_file(name, *convertible, *_ONNX_FILES)
        files = [file.resolve() for file in (config, self._vocabulary, self._weights)]
        versions = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        self._folder = huggingface_hub.cached_assets_path(
            "evalkit", "entailment", digest([_CACHE_VERSION, versions])
        )
        self._cache = sqlite3.connect(self._folder / "scores.sqlite", timeout=60)
        self._cache.execute(
            "CREATE TABLE IF NOT EXISTS scores (pair TEXT PRIMARY KEY, entailed, contradicted)"
        )

    def classify(self, pairs: Sequence[Sequence[str]]) -> list[tuple[float, float]]:
        """The probabilities that each premise entails its claim, and that it contradicts it."""
        keys, query = list(map(digest, pairs)), "SELECT entailed, contradicted FROM scores WHERE pair = ?"
        scores = {key: self._cache.execute(query, [key]).fetchone() for key in keys}
        new = {key: self._encode(*pair) for key, pair in zip(keys, pairs, strict=True) if not scores[key]}
        for batch in _batches({key: len(encoding.ids) for key, encoding in new.items()}):
            scores.update(zip(batch, self._run([new[key] for key in batch]), strict=True))
        with self._cache:
            self._cache.executemany(
                "REPLACE INTO scores VALUES (?, ?, ?)", [(key, *scores[key]) for key in new]
            )
        return [scores[key] for key in keys]

    def _encode(self, premise: str, claim: str) -> Any:
        """Premises are chosen to be short. One that is still too long is cut; a claim never is."""
        limit = min(_MOST_TOKENS, self._config.get("max_position_embeddings", _MOST_TOKENS))
        while len((encoding := self._tokenizer.encode_batch([(premise, claim)])[0]).ids) > limit:
            if not premise:
                raise UsageError(f"a sentence is longer than its limit of {limit} tokens")
            premise = premise[: len(premise) * 9 // 10]
        return encoding

    def _run(self, encodings: list[Any]) -> list[tuple[float, float]]:
        width = max(len(each.ids) for each in encodings)
        fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        inputs = {}
        for name in (each.name for each in self._session.get_inputs()):
            fill = (self._config.get("pad_token_id") or 0) if name == "input_ids" else 0
            rows = [getattr(each, fields[name]) for each in encodings]
            inputs[name] = np.array([row + [fill] * (width - len(row)) for row in rows], np.int64)
        logits = self._session.run(None, inputs)[0]
        if logits.shape != (len(encodings), len(self._config["id2label"])) or not np.isfinite(logits).all():
            raise UsageError("its output is not one number for each label of config.json")
        odds = np.exp(logits - logits.max(1, keepdims=True))
        entailed, contradicted = ((odds[:, each].sum(1) / odds.sum(1)).tolist() for each in self._labels)
        return list(zip(entailed, contradicted, strict=True))

    @cached_property
    def _tokenizer(self) -> Any:
        settings = _read_json(self._vocabulary) | {"padding": None, "truncation": None}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        # tokenizers 1.0 needs this step. An agent that uses transformers may hold it at an earlier version.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

    @cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # One core is left to the agent, whose trials have deadlines.
        options.intra_op_num_threads = max(1, min(cores - 1, _MOST_THREADS))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        file = self._weights if self._weights.suffix == ".onnx" else self._convert()
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def _convert(self) -> Path:
        target = self._folder / "converted" / "model.onnx"
        with FileLock(self._folder / "lock"):
            if not target.exists():
                print("Converting the entailment model for ONNX Runtime. This is done once.", file=sys.stderr)
                with TemporaryDirectory(dir=self._folder) as work:
                    (draft := Path(work, "converted")).mkdir()
                    deberta.convert(self._config, self._weights, draft / target.name)
                    draft.rename(target.parent)
        return target


def _find_file(name: str, *files: str) -> Path:
    """The first of `files` that the model has. The network is used only if none is on this machine."""
    is_folder = Path(name).is_absolute()
    if is_folder and not Path(name).is_dir():
        raise UsageError("it is not a folder")
    for file in files:
        path = Path(name, file) if is_folder else huggingface_hub.try_to_load_from_cache(name, file)
        if isinstance(path, str | Path) and Path(path).is_file():
            return Path(path)
    for file in () if is_folder else files:
        if downloaded := _download(name, file):
            return downloaded
    advice = "; only DeBERTa-v3 is converted, so export another model to ONNX" if files == _ONNX_FILES else ""
    raise UsageError(f"it has no {' or '.join(files)}{advice}")


def _download(name: str, file: str) -> Path | None:
    """None if the model has no such file."""
    try:
        path = Path(huggingface_hub.hf_hub_download(name, file))
    except (OSError, ValueError) as error:
        if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
            return None
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise UsageError(f"it is no folder, and could not be downloaded: {cause}") from None
    print(f"Downloaded {file} of {name}.", file=sys.stderr)
    return path


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"its {path.name} is not JSON: {error}") from None


def _find_labels(config: dict[str, Any]) -> tuple[list[int], list[int]]:
    """The outputs that mean entailment, and those that mean contradiction. Models differ in their order."""
    given = config.get("id2label") or {}
    if set(given) != set(map(str, range(len(given)))):
        raise UsageError("the keys of `id2label` in config.json must count from 0")
    labels = {int(index): fold(str(label)) for index, label in given.items()}
    entailed = [index for index, label in labels.items() if label in _ENTAILED]
    if not entailed or len(labels) < 2:
        named = ", ".join(labels.values()) or "nothing"
        raise UsageError(f'`id2label` in config.json must name "entailment" and another label, not {named}')
    return entailed, [index for index, label in labels.items() if label.startswith("contradict")]


def _batches(lengths: dict[str, int]) -> Iterator[list[str]]:
    """Keys of like length, since padding costs as much as text."""
    batch: list[str] = []
    for key in sorted(lengths, key=lengths.__getitem__):
        is_full = lengths[key] * (len(batch) + 1) > _TOKENS_IN_BATCH
        if batch and (is_full or lengths[key] > lengths[batch[0]] * 1.2):
            yield batch
            batch = []
        batch.append(key)
    if batch:
        yield batch
