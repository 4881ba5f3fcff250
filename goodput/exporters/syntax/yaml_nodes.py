"""Where each part of a YAML document lies in its text."""

from dataclasses import dataclass, field
from typing import Literal

import yaml


@dataclass
class Node:
    """A span of the text. Unlike PyYAML's nodes, an alias lies where it is written."""

    kind: Literal["scalar", "alias", "mapping", "sequence"]
    start: int
    end: int
    value: str = ""
    flow: bool = False
    children: list["Node"] = field(default_factory=list)
    """Of a mapping: keys and values in turn."""

    def entry(self, step: str | int) -> tuple["Node", "Node"] | None:
        """The key and the value that are written here; an item is its own key."""
        if self.kind == "sequence":
            inside = isinstance(step, int) and step < len(self.children)
            return (self.children[int(step)],) * 2 if inside else None
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((pair for pair in pairs if pair[0].value == step), None)

    @property
    def content_end(self) -> int:
        """Where its last value ends. A block's own end lies past the comments that follow."""
        return self.children[-1].content_end if self.children and not self.flow else self.end


def locate_nodes(text: str) -> Node | None:
    """The root of a document that is known to parse, or None if it is empty."""
    stack = [Node("sequence", 0, 0)]
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        assert event.start_mark and event.end_mark
        span = (event.start_mark.index, event.end_mark.index)
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            node = Node("mapping" if is_mapping else "sequence", *span, flow=bool(event.flow_style))
            stack[-1].children.append(node)
            stack.append(node)
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop().end = span[1]
        elif isinstance(event, yaml.ScalarEvent):
            stack[-1].children.append(Node("scalar", *span, value=event.value))
        elif isinstance(event, yaml.AliasEvent):
            stack[-1].children.append(Node("alias", *span))
    return next(iter(stack[0].children), None)
