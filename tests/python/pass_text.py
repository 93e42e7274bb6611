"""What one pass of the CPU pipeline does to a graph."""

import onnx


def texts_around(graph, name, cli, folder):
    """The IR before the pass and after it."""
    onnx.save(graph.model(), folder / "model.onnx")
    command = ["compile", folder / "model.onnx", "--emit", "ir", "--stop-after"]
    names = cli(*command, "unknown", status=2).stderr.strip().split("one of: ")[1].split(", ")
    return [cli(*command, last).stdout for last in (names[names.index(name) - 1], name)]
