"""Times ONNX files on gemmd, ONNX Runtime and OpenVINO, in turns and on as many threads.

gemmd is called over HTTP with binary bodies, and the peers in this process. OpenVINO is compiled
for each size, and held to fp32. Error is gemmd's distance from ONNX Runtime. Each size gets a new
gemmd, for its time until /readyz and the memory of its whole process: resident after the runs, and
at its peak, which may come while it loads.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
import onnxruntime
import openvino
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from loadtest.machine import cpu_name
from loadtest.process import peak_resident_bytes, resident_bytes
from loadtest.service import JSON_LENGTH, Client, json_body, running_gemmd
from loadtest.table import Table, median_time, megabytes, ratio_cells
from loadtest.timing import time_in_turns

Arrays = dict[str, NDArray[Any]]

MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_FILES = {"minilm": "onnx/model.onnx", "minilm-int8": "onnx/model_quantized.onnx"}
EXPORTED = ["resnet-50", "vit-base"]
TEXT_SIZES, IMAGE_SIZES = ["1x16", "32x128"], ["1", "8"]
COLUMNS = {"File": 11, "Size": 6, "gemmd": 10, "ORT": 10, "OpenVINO": 10, "Over ORT": 0}
COLUMNS |= {"Over best": 0, "Range": 12, "Error": 7}
COLUMNS |= {"Ready": 6, "Weights": 8, "Arena": 8, "Resident": 8, "Over both": 0, "Peak": 8}


def made_up_input(port: onnx.ValueInfoProto, sizes: list[int]) -> NDArray[Any]:
    """The open axes take the sizes in order, and the last size again if there are more of them."""
    declared, left = port.type.tensor_type, iter(sizes)
    shape = [axis.dim_value or next(left, sizes[-1]) for axis in declared.shape.dim]
    dtype, random = (
        onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type),
        np.random.default_rng(0),
    )
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    if "mask" in port.name:
        return np.ones(shape, dtype)
    return random.integers(1 if "type" in port.name else 100, size=shape).astype(dtype)


def run(client: Client, inputs: Arrays, **fields: object) -> tuple[Any, memoryview]:
    """The answer's JSON, and the bytes after it."""
    tensors, offset = {}, 0
    for name, values in inputs.items():
        tensors[name] = {"dtype": values.dtype.name, "shape": values.shape, "offset": offset}
        offset += values.nbytes
    job = json_body({"model": "m", "inputs": tensors, "timeout_ms": 0, **fields})
    body = b"".join([job, *(values.tobytes() for values in inputs.values())])
    answer = client.send("POST", "/v1/run", body, headers={JSON_LENGTH: str(len(job))})
    length = int(answer.headers[JSON_LENGTH])
    return json.loads(answer.body[:length]), memoryview(answer.body)[length:]


def largest_error(answer: Any, tail: memoryview, expected: list[Any]) -> float:
    """Over the outputs of floats, as a share of the largest value of each."""
    errors = [0.0]
    for tensor, values in zip(answer["outputs"].values(), expected, strict=True):
        if isinstance(values, list):  # of a ZipMap
            values = np.array([[row[key] for key in sorted(row)] for row in values], np.float32)
        if values.dtype.kind == "f":
            found = np.frombuffer(tail, values.dtype, values.size, tensor["offset"])
            errors.append(np.abs(found - values.ravel()).max() / np.abs(values).max())
    return float(np.max(errors))


def open_onnx_runtime(file: Path, threads: int) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(file, settings, ["CPUExecutionProvider"])


def open_openvino(model: Any, threads: int) -> Any:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
        "ENABLE_CPU_PINNING": False,
    }
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


def peer_versions() -> str:
    return f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino.__version__.split('-')[0]}"


def on_onnx_runtime(file: Path, inputs: Arrays, threads: int) -> Callable[[], Any]:
    session = open_onnx_runtime(file, threads)
    return lambda: session.run(None, inputs)


def on_openvino(file: Path, inputs: Arrays, threads: int) -> Callable[[], Any]:
    model = openvino.Core().read_model(file)
    model.reshape({name: list(values.shape) for name, values in inputs.items()})
    request = open_openvino(model, threads)
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def measure(file: Path, inputs: Arrays, weights: int, options: argparse.Namespace) -> list[str]:
    """The cells of one row, after its name and size."""
    peers = [start(file, inputs, options.threads) for start in (on_onnx_runtime, on_openvino)]
    flags = ["--model", f"m={file}{options.query}", "--threads", str(options.threads)]
    began = time.perf_counter()
    with (
        running_gemmd(options.binary, *flags, "--device", "cpu", *options.flags.split()) as gemmd,
        closing(Client(gemmd[0])) as client,
    ):
        ready = time.perf_counter() - began
        answer, tail = run(client, inputs, profile=True)
        error = largest_error(answer, tail, peers[0]())
        ours, *theirs = time_in_turns([lambda: run(client, inputs), *peers], options.rounds)
        resident, peak = resident_bytes(gemmd[1]), peak_resident_bytes(gemmd[1])
    arena = answer["profile"]["arena_bytes"]
    return [
        *map(median_time, [ours, *theirs]),
        ratio_cells(theirs[0], ours)[0],
        *ratio_cells(min(theirs, key=median), ours),
        *(f"{error:.1e}", f"{ready:.2f} s", *map(megabytes, [weights, arena, resident])),
        *(f"{resident / (weights + arena):.2f}x", megabytes(peak)),
    ]


def find(name: str, exports: Path) -> Path:
    if name in MINILM_FILES:
        return Path(hf_hub_download(MINILM, MINILM_FILES[name]))
    return exports / f"{name}.onnx" if name in EXPORTED else Path(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, known = parser.add_argument, [*MINILM_FILES, *EXPORTED]
    add("files", nargs="*", default=known, help=f"paths, or some of: {' '.join(known)}")
    add("--binary", type=Path, required=True, help="the gemmd to start")
    add("--exports", type=Path, required=True, help="where the exported files are")
    add("--sizes", nargs="+", help="of the inputs' open axes (default: 1x16 32x128, or 1 8)")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all CPUs")
    add("--rounds", type=int, default=5, help="default: 5")
    add("--query", default="", help="the model's options, such as '?quantize=int8'")
    add("--flags", default="", help="more for gemmd, such as --flags='--isa avx2'")
    options = parser.parse_args()

    print(f"\n{cpu_name()}, {options.threads} threads, {peer_versions()}\n")
    table = Table(COLUMNS)
    for name in options.files:
        file = find(name, options.exports)
        if name in EXPORTED and not file.exists():
            print(f"SKIPPED {name}: exporting it needs micromamba, or EXPORTERS")
            continue
        graph = onnx.load(file).graph
        constants = {tensor.name for tensor in graph.initializer}
        ports = [port for port in graph.input if port.name not in constants]
        is_text = ports[0].type.tensor_type.elem_type == onnx.TensorProto.INT64
        for size in options.sizes or (TEXT_SIZES if is_text else IMAGE_SIZES):
            sizes = list(map(int, size.split("x")))
            inputs = {port.name: made_up_input(port, sizes) for port in ports}
            table.add(Path(name).stem, size, *measure(file, inputs, graph.ByteSize(), options))


if __name__ == "__main__":
    main()
