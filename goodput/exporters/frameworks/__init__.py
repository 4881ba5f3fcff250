"""One module for each trainer. To add one, fill in a `Framework` and list it here."""

from goodput.exporters.framework import Framework
from goodput.exporters.frameworks.axolotl import Axolotl
from goodput.exporters.frameworks.gpt_neox import GptNeox
from goodput.exporters.frameworks.hf import HuggingFace
from goodput.exporters.frameworks.lightning import Lightning
from goodput.exporters.frameworks.llm_foundry import LlmFoundry
from goodput.exporters.frameworks.maxtext import MaxText
from goodput.exporters.frameworks.megatron import Megatron
from goodput.exporters.frameworks.megatron_bridge import MegatronBridge
from goodput.exporters.frameworks.nanotron import Nanotron
from goodput.exporters.frameworks.nemo import Nemo
from goodput.exporters.frameworks.torchtitan import Torchtitan

TRAINERS: dict[str, Framework] = {
    framework.name: framework()
    for framework in (
        *(Torchtitan, Megatron, MegatronBridge, Nemo, Lightning, HuggingFace),
        *(Axolotl, LlmFoundry, MaxText, GptNeox, Nanotron),
    )
}
