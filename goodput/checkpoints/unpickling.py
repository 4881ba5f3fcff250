"""Turn a DCP `.metadata` pickle into plain JSON without running anything that it names.

A pickle names the classes and functions that rebuild it. Here none is imported: each name gets a
stand-in that only stores what it is given. A pickle can still ask for endless memory or time, or
overflow the stack, so this file runs as a process of its own, under limits. It imports only the
standard library, and starts in milliseconds.

Usage: python unpickling.py FILE MEMORY_BYTES CPU_SECONDS
"""

import gc
import json
import math
import pickle
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

_MOST_NAMES = 1000
_MOST_ELEMENTS = 10**18
_DATACLASSES = ("ChunkStorageMetadata", "MetadataIndex", "_StorageInfo")
"""There is one of each per shard, so their stand-ins are left for the C unpickler to fill."""


class StandIn:
    """Takes the place of any class or function, and of what calling it would return."""

    state: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def append(self, item: Any) -> None:
        pass

    add = append


class InertUnpickler(pickle.Unpickler):
    """Imports nothing, whatever the pickle asks for."""

    names: dict[str, type]

    def find_class(self, module: str, name: str) -> type:
        full_name = f"{module}.{name}"
        if full_name == "torch.Size":
            return tuple
        if full_name in ("collections.OrderedDict", "builtins.dict"):
            return dict
        if full_name not in self.names:
            if len(self.names) >= _MOST_NAMES:
                raise ValueError(f"it names more than {_MOST_NAMES} classes")
            self.names[full_name] = type(name, () if name in _DATACLASSES else (StandIn,), {})
        return self.names[full_name]


def summarize(path: Path) -> dict[str, Any]:
    """One record per entry of the state dict and per data file, and the names it would import."""
    with path.open("rb") as stream:
        unpickler = InertUnpickler(stream)
        unpickler.names = {}
        metadata = unpickler.load()
    if type(metadata).__name__ != "Metadata":
        raise ValueError("it is a pickle of something else")
    stored: Counter[str] = Counter()
    files: dict[str, dict[str, int]] = {}
    for index, place in metadata.state["storage_data"].items():
        length = _count(place.length)
        stored[index.fqn] += length
        if (file := files.get(place.relative_path)) is None:
            file = files[_text(place.relative_path)] = {"size_bytes": 0, "end": 0, "shards": 0}
        file["size_bytes"] += length
        file["end"] = max(file["end"], _count(place.offset) + length)
        file["shards"] += 1
    entries = [
        {"key": _text(key), "size_bytes": stored[key], **_tensor(entry)}
        for key, entry in metadata.state["state_dict_metadata"].items()
    ]
    return {"entries": entries, "files": files, "names": [n[:200] for n in unpickler.names]}


def _tensor(entry: Any) -> dict[str, Any]:
    if type(entry).__name__ != "TensorStorageMetadata":
        return {}
    properties = entry.state["properties"].state
    dtype = properties["dtype"] if isinstance(properties, dict) else properties[0]
    return {
        "dtype": _text(dtype.__name__),
        "elements": _count(math.prod(map(_count, entry.state["size"]))),
        "shards": len(entry.state["chunks"]),
    }


def _count(value: Any) -> int:
    if type(value) is not int or not 0 <= value <= _MOST_ELEMENTS:
        raise ValueError("it holds a size that is negative, too large or not a whole number")
    return value


def _text(value: Any) -> str:
    if type(value) is not str or len(value) > 4096:
        raise ValueError("it holds a name that is too long or not text")
    return value


def _limit(memory_bytes: int, cpu_s: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    limits = {resource.RLIMIT_AS: memory_bytes, resource.RLIMIT_CPU: cpu_s, resource.RLIMIT_CORE: 0}
    for kind, most in limits.items():
        with suppress(ValueError, OSError):  # A lower limit is in force already.
            resource.setrlimit(kind, (most, most))


def main(path: str, memory_bytes: str, cpu_s: str) -> None:
    """Print the summary, or `{"problem": ...}`."""
    _limit(int(memory_bytes), int(cpu_s))
    gc.disable()  # Millions of small objects, none of them garbage.
    try:
        answer = json.dumps(summarize(Path(path)))
    except MemoryError:
        answer = json.dumps({"problem": "it asks for more memory than a file of its size can need"})
    except (EOFError, pickle.UnpicklingError):
        answer = json.dumps({"problem": "it is cut short, or is not a pickle"})
    except Exception as error:
        known = type(error) is ValueError and str(error).startswith("it ")
        answer = json.dumps({"problem": str(error) if known else "it is not laid out as DCP's is"})
    print(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
