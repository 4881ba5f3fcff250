"""Which framework a config belongs to."""

from goodput.errors import InputError, quoted, suggest
from goodput.exporters.framework import Framework, Match
from goodput.exporters.frameworks import TRAINERS
from goodput.exporters.generic import GENERIC
from goodput.exporters.syntax.base import Config

FRAMEWORKS: tuple[str, ...] = (*TRAINERS, *GENERIC)
"""The names that `--to` takes."""

_ALIASES = {
    **dict.fromkeys(("huggingface", "transformers", "trl", "llama-factory", "llamafactory"), "hf"),
    **dict.fromkeys(("megatron-lm", "primus", "flagscale"), "megatron"),
    "composer": "llm-foundry",
    "pytorch-lightning": "lightning",
}
_HELPERS = {
    "a DeepSpeed": ("zero_optimization", "train_micro_batch_size_per_gpu", "nebula"),
    "an Accelerate": ("compute_environment", "distributed_type"),
}
"""Libraries that a trainer calls, and whose configs hold no interval."""


def target_name(written: str) -> str:
    """One of `FRAMEWORKS`, from the user's spelling of it."""
    name = written.strip().lower().replace("_", "-")
    if name in FRAMEWORKS:
        return name
    if name == "deepspeed":
        raise InputError(
            "DeepSpeed has no checkpoint interval: the trainer that calls it sets one. Name that "
            "trainer, such as hf, axolotl, gpt-neox or lightning."
        )
    way_out = f"Use {_ALIASES[name]}." if name in _ALIASES else suggest(name, FRAMEWORKS)
    raise InputError(f"{quoted(written)} is not a framework to export to. {way_out}")


def recognise(config: Config, named: Framework | None) -> tuple[Framework, Match]:
    """The config's framework. One that the user `named` stands unless the file is another's."""
    matches = {
        framework: framework.match(config) if isinstance(config, framework.syntaxes) else Match.NO
        for framework in TRAINERS.values()
    }
    best = max(matches.values())
    leaders = [framework for framework, match in matches.items() if match == best]
    if best < Match.SURE:
        _refuse_helpers(config)
    if named:
        if best == Match.SURE and named not in leaders:
            raise InputError(
                f"it is a config for {leaders[0].title}, not {named.title}. Name {leaders[0].name}."
            )
        if not isinstance(config, named.syntaxes):
            forms = " or ".join(syntax.syntax for syntax in named.syntaxes)
            raise InputError(f"it is {config.syntax}, and {named.title} is edited in {forms}.")
        return named, matches[named]
    if len(leaders) > 1:
        names = [framework.name for framework in leaders]
        which = f"could be for {' or '.join(names)}" if best else "shows no known framework"
        raise InputError(f"it {which}. Name the framework, or check that this is the right file.")
    return leaders[0], best


def _refuse_helpers(config: Config) -> None:
    for helper, marks in _HELPERS.items():
        if any(mark in config.data for mark in marks):
            raise InputError(
                f"it is {helper} config, which has no checkpoint interval: the trainer that calls "
                f"{helper.split()[1]} sets it. Use that trainer's config or launch script (such as "
                "hf, axolotl, gpt-neox or lightning)."
            )
