"""Tiny entailment models in folders, which real ONNX Runtime can run."""

import json

import numpy as np
import onnx
from safetensors.numpy import save_file

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "not", "不"]
LABELS = ("contradiction", "entailment", "neutral")

# A claim is entailed if the premise has all its words, and contradicted if just one of them has a "not".
MATCHER = """
<ir_version: 8, opset_import: ["" : 17]>
matcher (int64[B,L] input_ids, int64[B,L] attention_mask, int64[B,L] token_type_ids) => (float[B,3] logits)
<int64[1] one = {1}, int64[1] two = {2}, int64[2] denials = {4, 5}, float even = {2},
 float ten = {10}, float five = {5}, float[1] all = {1}>
{
    claim = Cast<to = 1>(token_type_ids)
    mask = Cast<to = 1>(attention_mask)
    premise = Sub(mask, claim)
    rows = Unsqueeze(input_ids, two)
    columns = Unsqueeze(input_ids, one)
    is_same = Equal(rows, columns)
    same = Cast<to = 1>(is_same)
    in_premise = Unsqueeze(premise, one)
    matches = Mul(same, in_premise)
    found = ReduceMax<axes = [2], keepdims = 0>(matches)
    unfound = Sub(all, found)
    missing = Mul(unfound, claim)
    any_missing = ReduceMax<axes = [1]>(missing)
    neutral = Mul(any_missing, ten)
    is_denial = Equal(rows, denials)
    denial = Cast<to = 1>(is_denial)
    by_kind = ReduceSum<keepdims = 0>(denial, one)
    odd_kinds = Mod<fmod = 1>(by_kind, even)
    odd = ReduceMax<axes = [1]>(odd_kinds)
    sure = Mul(odd, ten)
    contradiction = Mul(sure, even)
    zero = Sub(odd, odd)
    entailment = Add(zero, five)
    logits = Concat<axis = 1>(OUTPUTS)
}
"""


def write_matcher(folder, words, labels=LABELS):
    """`words` is all the text that it must tell apart."""
    tokens = "".join(
        f" {each} " if not each.isascii() or not each.isalnum() else each for each in words.lower()
    )
    _write_files(folder, {"id2label": dict(enumerate(labels))}, tokens.split())
    outputs = labels if set(labels) == set(LABELS) else LABELS
    onnx.save(onnx.parser.parse_model(MATCHER.replace("OUTPUTS", ", ".join(outputs))), folder / "model.onnx")
    return folder


def write_deberta(folder):
    """Two layers of seeded random weights. Its words are the letters."""
    config = {
        "model_type": "deberta-v2",
        "id2label": dict(enumerate(LABELS)),
        "vocab_size": 32,
        "type_vocab_size": 0,
        "hidden_size": 16,
        "pooler_hidden_size": 16,
        "intermediate_size": 24,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-7,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "max_position_embeddings": 48,
        "position_buckets": 8,
        "position_biased_input": False,
        "pos_att_type": ["p2c", "c2p"],
        "norm_rel_ebd": "layer_norm",
        "relative_attention": True,
        "share_att_key": True,
    }
    _write_files(folder, config, "abcdefghijklmnopqrstuvwxyz")
    layer = {f"attention.self.{part}_proj": (16, 16) for part in ("query", "key", "value")}
    layer |= {"attention.output.dense": (16, 16), "intermediate.dense": (24, 16), "output.dense": (16, 24)}
    layer |= {"attention.output.LayerNorm": (16,), "output.LayerNorm": (16,)}
    shapes = {f"deberta.encoder.layer.{n}.{name}": shape for n in range(2) for name, shape in layer.items()}
    shapes |= {"deberta.embeddings.LayerNorm": (16,), "deberta.encoder.LayerNorm": (16,)}
    shapes |= {"pooler.dense": (16, 16), "classifier": (3, 16)}
    random = np.random.RandomState(0)
    weights = {
        "deberta.embeddings.word_embeddings.weight": random.normal(size=(32, 16)),
        "deberta.encoder.rel_embeddings.weight": random.normal(size=(16, 16)),
    }
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(len(shape) == 1, 0.35, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    save_file({name: each.astype(np.float16) for name, each in weights.items()}, folder / "model.safetensors")
    return folder


def _write_files(folder, config, words):
    vocabulary = {word: number for number, word in enumerate(dict.fromkeys([*SPECIAL, *words]))}
    switches = dict.fromkeys(("clean_text", "handle_chinese_chars", "lowercase"), True)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "strip_accents": False, **switches},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
