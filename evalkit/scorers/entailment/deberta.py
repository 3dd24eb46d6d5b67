"""Converts a DeBERTa-v3 classifier from safetensors to ONNX, with 8-bit weights.

The usual exporter needs PyTorch, which is several gigabytes. And the usual quantiser gives a whole batch one
scale, so that a verdict would depend on what else was in the batch. Here each token has its own scale.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_ARCHITECTURE = {
    "model_type": "deberta-v2",
    "hidden_act": "gelu",
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "relative_attention": True,
    "share_att_key": True,
    "type_vocab_size": 0,
}


def is_deberta_v3(config: dict[str, Any]) -> bool:
    return _ARCHITECTURE.items() <= config.items() and not config.get("conv_kernel_size")


def convert(config: dict[str, Any], weights: Path, target: Path) -> None:
    """Write `target`, and beside it a file of weights that ONNX Runtime maps into memory."""
    graph = _Deberta(config, load_file(weights))
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "tokens"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info(graph.classify(), TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "deberta", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=8,
    )
    onnx.save(model, target, save_as_external_data=True, location="weights")


class _Deberta:
    """Each method adds nodes to the graph, and returns the name of their output."""

    def __init__(self, config: dict[str, Any], weights: dict[str, NDArray[Any]]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._config, self._weights = config, weights
        self._heads = config["num_attention_heads"]
        self._head_size = config["hidden_size"] // self._heads

    def classify(self) -> str:
        op = self._add_node
        words = op("Gather", self._weights["deberta.embeddings.word_embeddings.weight"], "input_ids")
        state = self._normalize(op("Cast", words, to=TensorProto.FLOAT), "deberta.embeddings.LayerNorm")
        padding = op("Sub", np.float32(1), op("Cast", "attention_mask", to=TensorProto.FLOAT))
        mask = op("Unsqueeze", op("Mul", padding, np.float32(-1e9)), [1, 2])
        distances = self._find_distances()
        for number in range(self._config["num_hidden_layers"]):
            layer = f"deberta.encoder.layer.{number}"
            attended = self._attend(state, mask, distances, f"{layer}.attention.self")
            state = self._add_residual(state, attended, f"{layer}.attention.output")
            inner = op("Gelu", self._quantized(state, f"{layer}.intermediate.dense"), domain="com.microsoft")
            state = self._add_residual(state, inner, f"{layer}.output")
        pooled = self._linear(op("Gather", state, 0, axis=1), "pooler.dense")
        return self._linear(op("Gelu", pooled, domain="com.microsoft"), "classifier")

    def _find_distances(self) -> tuple[str, str]:
        """The row of the position embeddings for each pair of tokens, and the same transposed.

        Near distances have a row each, and far ones share rows on a logarithmic scale.
        """
        op = self._add_node
        longest, rows = self._config["max_position_embeddings"], self._config["position_buckets"]
        near, distance = rows // 2, np.subtract.outer(np.arange(longest), np.arange(longest))
        scaled = np.log(np.maximum(abs(distance), near) / near) / np.log((longest - 1) / near)
        far = np.sign(distance) * (np.ceil(scaled * (near - 1)) + near)
        table = np.clip(np.where(abs(distance) <= near, distance, far) + rows, 0, 2 * rows - 1)
        batch, tokens = op("Shape", "input_ids", end=1), op("Shape", "input_ids", start=1)
        used = op("Slice", table.astype(np.int64), [0, 0], op("Concat", tokens, tokens, axis=0))
        shape = op("Concat", batch, [self._heads], tokens, tokens, axis=0)
        return op("Expand", used, shape), op("Expand", op("Transpose", used), shape)

    def _attend(self, state: str, mask: str, distances: tuple[str, str], name: str) -> str:
        """The scores are the sum of word to word, word to position, and position to word."""
        op, by_head, swap = self._add_node, [0, 0, self._heads, self._head_size], [0, 1, 3, 2]
        query, key, value = (
            op(
                "Transpose",
                op("Reshape", self._quantized(state, f"{name}.{part}"), by_head),
                perm=[0, 2, 1, 3],
            )
            for part in ("query_proj", "key_proj", "value_proj")
        )
        to_position = op("MatMul", query, self._project_positions(f"{name}.key_proj"))
        from_position = op("MatMul", key, self._project_positions(f"{name}.query_proj"))
        scores = op(
            "Sum",
            op("MatMul", query, op("Transpose", key, perm=swap)),
            op("GatherElements", to_position, distances[0], axis=3),
            op("Transpose", op("GatherElements", from_position, distances[1], axis=3), perm=swap),
        )
        scaled = op("Mul", scores, np.float32((3 * self._head_size) ** -0.5))
        attended = op("MatMul", op("Softmax", op("Add", scaled, mask)), value)
        return op("Reshape", op("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, -1])

    def _project_positions(self, name: str) -> NDArray[np.float32]:
        """These do not depend on the input, so they are computed here, once."""
        rows = self._weights["deberta.encoder.rel_embeddings.weight"].astype(np.float32)
        spread = np.sqrt(rows.var(1, keepdims=True) + self._config["layer_norm_eps"])
        gain, shift = self._parameters("deberta.encoder.LayerNorm")
        weight, bias = self._parameters(name)
        projected = ((rows - rows.mean(1, keepdims=True)) / spread * gain + shift) @ weight.T + bias
        return np.asarray(projected.reshape(-1, self._heads, self._head_size).transpose(1, 2, 0), np.float32)

    def _add_residual(self, state: str, update: str, name: str) -> str:
        total = self._add_node("Add", self._quantized(update, f"{name}.dense"), state)
        return self._normalize(total, f"{name}.LayerNorm")

    def _normalize(self, state: str, name: str) -> str:
        epsilon = self._config["layer_norm_eps"]
        return self._add_node("LayerNormalization", state, *self._parameters(name), epsilon=epsilon)

    def _linear(self, state: str, name: str) -> str:
        return self._add_node("Gemm", state, *self._parameters(name), transB=1)

    def _quantized(self, state: str, name: str) -> str:
        """A linear layer in integers. Weights stay within ±63, or their sums could overflow with AVX2."""
        op, zero, least = self._add_node, np.uint8(128), np.float32(1e-12)
        weight, bias = self._parameters(name)
        weight_scale = np.maximum(abs(weight).max(1), least) / 63
        scale = op("Div", op("Max", op("ReduceMax", op("Abs", state), axes=[-1]), least), np.float32(127))
        integers = op("QuantizeLinear", op("Div", state, scale), np.float32(1), zero)
        product = op("MatMulInteger", integers, np.round(weight.T / weight_scale).astype(np.int8), zero)
        return op(
            "Add", op("Mul", op("Mul", op("Cast", product, to=TensorProto.FLOAT), weight_scale), scale), bias
        )

    def _parameters(self, name: str) -> list[NDArray[np.float32]]:
        return [self._weights[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias")]

    def _add_node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is the name of another node's output, or else a constant."""
        names = [each if isinstance(each, str) else self._add_constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [output := f"node{len(self.nodes)}"], **attributes))
        return output

    def _add_constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name
