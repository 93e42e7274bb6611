from pathlib import Path


def pytest_addoption(parser):
    parser.addoption(
        "--model",
        type=Path,
        action="append",
        default=[],
        help="also run this folder: inputs.npz, with model.onnx or with model.mlir and expected.npz",
    )


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        folders = [folder.resolve() for folder in metafunc.config.getoption("model")]
        metafunc.parametrize("case", ["onnx", "stablehlo", *folders], indirect=True, ids=lambda case: Path(case).name)
