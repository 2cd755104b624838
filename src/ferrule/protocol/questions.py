"""What a server may ask its client, and the answers."""

from typing import Any, Literal

from msgspec import field

from ferrule.protocol import names
from ferrule.protocol.content import Audio, Block, Content, Image, Text, Wire, WithMeta
from ferrule.protocol.jsonrpc import Json, as_object
lazy from ferrule.protocol.listings import Tool


class Elicitation(WithMeta):
    """A question for the user: a form (`requested_schema`), or a page to visit (`url`)."""

    message: str
    mode: Literal["form", "url"] = "form"
    requested_schema: Json = field(default_factory=dict)
    url: str | None = None


class ToolUse(Block, tag="tool_use"):
    id: str
    name: str
    input: Json


class ToolOutput(Block, tag="tool_result"):
    tool_use_id: str
    content: list[Content]
    structured_content: Any = None
    is_error: bool = False


SamplingContent = Text | Image | Audio | ToolUse | ToolOutput


class SamplingMessage(WithMeta):
    role: Literal["user", "assistant"]
    content: SamplingContent | list[SamplingContent]

    @property
    def blocks(self) -> list[SamplingContent]:
        return self.content if isinstance(self.content, list) else [self.content]

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def tool_uses(self) -> list[ToolUse]:
        return [block for block in self.blocks if isinstance(block, ToolUse)]


class Sample(SamplingMessage):
    """The model's reply."""

    model: str
    stop_reason: str | None = None


class Sampling(WithMeta):
    """A request for the client's model."""

    messages: list[SamplingMessage]
    max_tokens: int
    system_prompt: str | None = None
    temperature: float | None = None
    stop_sequences: list[str] | None = None
    model_preferences: Json | None = None
    tools: list[Tool] | None = None
    tool_choice: Json | None = None
    include_context: str | None = None
    metadata: Json | None = None


class Root(Wire):
    uri: str
    name: str | None = None


def missing_capability(question: Json, capabilities: Json) -> Json | None:
    """What a client would have to declare before it may be asked this, if anything."""
    params = as_object(question.get("params"))
    if question["method"] == names.ELICIT:
        mode, declared = params.get("mode", "form"), capabilities.get("elicitation")
        # An empty object means forms.
        able = declared is not None and mode in (as_object(declared) or ("form",))
        return None if able else {"elicitation": {mode: {}}}
    if question["method"] == names.SAMPLE:
        declared = capabilities.get("sampling")
        if "tools" in params or "toolChoice" in params:
            return None if "tools" in as_object(declared) else {"sampling": {"tools": {}}}
        return None if declared is not None else {"sampling": {}}
    return None if capabilities.get("roots") is not None else {"roots": {}}
