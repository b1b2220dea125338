"""Find a project's benchmark files without reading them."""

import re
from pathlib import Path

FOLDER = "benchmarks"
ENDINGS = (".bench.yaml", ".bench.yml", ".bench.json")


def is_benchmark(path: Path) -> bool:
    return path.name.endswith(ENDINGS) and not path.name.startswith(".")


def name_of(path: Path) -> str:
    return path.stem.removesuffix(".bench")


def benchmark_files() -> list[Path]:
    return sorted(filter(is_benchmark, (*Path().glob("*.bench.*"), *Path(FOLDER).glob("*.bench.*"))))


def find(name: str) -> Path:
    """A path as it is, or the file of the benchmark with that name."""
    named = () if Path(name).is_file() else (file for file in benchmark_files() if name_of(file) == name)
    return next(iter(named), Path(name))


def task_name(text: str) -> str:
    """As doit and a shell take it."""
    return re.sub(r"[^\w./@-]+", "-", text)
