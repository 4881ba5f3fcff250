"""All that programs may rely on. `python -m tests.project.surface` adds it to promised.json."""

import inspect
import json
import typing
from pathlib import Path

import typer.main

import goodput
from goodput.cli.main import app
from goodput.drilling.result import Drill
from goodput.formats.base import Document, Model
from goodput.ledger import LINES
from goodput.scenarios.bundled import preset_names, profile_names
from goodput.scenarios.flags import FLAG_SECTIONS

PROMISED = Path(__file__).with_name("promised.json")
DOCUMENTS = [
    value
    for value in (Drill, *(getattr(goodput, name) for name in goodput.__all__))
    if inspect.isclass(value) and issubclass(value, Document)
]


def surface():
    public = {name: getattr(goodput, name) for name in goodput.__all__}
    found = {
        "names": list(public),
        "ledger lines": list(LINES),
        "presets": preset_names(),
        "profiles": profile_names(),
        "scenario flags in Python": list(FLAG_SECTIONS),
    }
    for name, function in functions(public):
        found[f"arguments of {name}"] = [
            parameter.name if parameter.kind is parameter.KEYWORD_ONLY else f"{n}:{parameter.name}"
            for n, parameter in enumerate(inspect.signature(function).parameters.values())
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
    for name, command in typer.main.get_command(app).commands.items():
        found[f"flags of {name}"] = [
            flag for p in command.params for flag in (*p.opts, *p.secondary_opts) if flag[0] == "-"
        ]
    for document in DOCUMENTS:
        found[f"keys of {document.__name__}"] = list(key_paths(document))
    return {section: sorted(set(names)) for section, names in sorted(found.items())}


def functions(public):
    for name, value in public.items():
        if inspect.isfunction(value):
            yield name, value
        elif value is goodput.Recorder:
            yield name, value
            yield from ((f"{name}.{n}", f) for n, f in vars(value).items() if n[0] != "_")
    for method in ("load", "from_dict", "save", "to_dict", "to_json"):
        yield f"a result's {method}", getattr(Document, method)
    for method in ("to_csv", "to_frame"):
        yield f"Sweep.{method}", getattr(goodput.Sweep, method)


def key_paths(model, prefix=""):
    """Dotted JSON keys, which stay the same when an inner class is renamed."""
    for name, field in model.model_fields.items():
        path = prefix + (field.alias or name)
        yield path
        for inner in models_in(field.annotation):
            if issubclass(inner, Document):
                yield f"{path}.<{inner.KIND}>"
            else:
                yield from key_paths(inner, f"{path}.")


def models_in(annotation):
    if arguments := typing.get_args(annotation):
        return [model for argument in arguments for model in models_in(argument)]
    return [annotation] if inspect.isclass(annotation) and issubclass(annotation, Model) else []


def difference(these, those):
    missing = {key: sorted(set(names) - set(those.get(key, ()))) for key, names in these.items()}
    return {key: names for key, names in missing.items() if names}


if __name__ == "__main__":
    old, new = json.loads(PROMISED.read_text()) if PROMISED.exists() else {}, surface()
    merged = {key: sorted({*old.get(key, ()), *new.get(key, ())}) for key in sorted(old | new)}
    lines = (f" {json.dumps(key)}: {json.dumps(names)}" for key, names in merged.items())
    PROMISED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
