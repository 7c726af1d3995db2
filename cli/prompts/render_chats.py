"""Renders chats as transformers does. This file is built into the binary, and chats.cc runs it.

The first line of the input is a JSON object with the templates, the special tokens and the limits.
Each further line is [PATH, RECORD]: the keys and indices that lead to a chat, and the JSON that
holds it. The output has a line for each chat: its text as a JSON string, or else {"error": CAUSE},
which is the last line.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
import random
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

# A template that reads the clock must give the same tokens every night.
PINNED_DATE = datetime.datetime(2024, 7, 26)
SHAREGPT_ROLES = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "observation": "tool",
}
COMMON_ROLES = ("system", "developer", "user", "assistant", "tool")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


def reply(value: object) -> None:
    line = json.dumps(value, ensure_ascii=False) + "\n"
    sys.stdout.buffer.write(line.encode(errors="replace"))
    sys.stdout.buffer.flush()


def fail(cause: str) -> NoReturn:
    reply({"error": cause[:2000]})
    sys.exit(1)


try:
    import jinja2
    import jinja2.ext
    import jinja2.sandbox
except ImportError:
    fail(
        f"chats need Jinja2, which {sys.executable} lacks; run `python3 -m pip install jinja2`, "
        "or on Debian or Ubuntu install python3-jinja2"
    )


class RefusalError(Exception):
    """The template has called raise_exception."""


class GenerationBlock(jinja2.ext.Extension):
    """{% generation %} marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True))


def check_public(name: object) -> None:
    if str(name).startswith("_"):
        raise jinja2.exceptions.SecurityError(f"a namespace may not have the name {name}")


class PublicNamespace(jinja2.utils.Namespace):
    """Python gives meaning to names that start with an underscore, so a template may set none."""

    def __init__(self, /, *pairs: Any, **named: Any) -> None:
        values = dict(*pairs, **named)
        for name in values:
            check_public(name)
        super().__init__(values)

    def __setitem__(self, name: str, value: Any) -> None:
        check_public(name)
        super().__setitem__(name, value)


class DictMaker:
    """Stands in for the class dict, whose unbound methods would get around the sandbox."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *pairs: Any, **named: Any) -> dict[Any, Any]:
        return dict(*pairs, **named)


def raise_exception(message: object) -> NoReturn:
    raise RefusalError(message)


def to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja2's own filter would sort the keys and escape HTML."""
    layout = {"indent": indent, "separators": separators}
    return json.dumps(value, ensure_ascii=ensure_ascii, sort_keys=sort_keys, **layout)


def make_environment() -> Any:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationBlock, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(
        dict=DictMaker(),
        namespace=lambda *pairs, **named: PublicNamespace(*pairs, **named),
        raise_exception=raise_exception,
        strftime_now=lambda format: PINNED_DATE.strftime(format),
    )
    # Distributions mend the sandbox without raising the version, so this asks for the last fix.
    with contextlib.suppress(jinja2.exceptions.SecurityError):
        if environment.from_string("{{ ('{0.__class__}' | attr('format'))(0) }}").render():
            fail(f"the Jinja2 of {sys.executable} has holes in its sandbox; upgrade it to 3.1.6")
    return environment


def read_message(item: object, number: int) -> dict[str, Any]:
    if not isinstance(item, dict):
        fail(f"message {number} is no JSON object")
    message = {key: value for key, value in item.items() if value is not None}
    if "role" not in message and isinstance(speaker := message.pop("from", None), str):
        message["role"] = SHAREGPT_ROLES.get(speaker, speaker)
        if "value" in message:
            message["content"] = message.pop("value")
    if not isinstance(message.get("role"), str):
        fail(f'message {number} needs "role" and "content", or "from" and "value"')
    content = message.get("content", "" if message["role"] == "assistant" else None)
    if not isinstance(content, (str, list)) and (content is None or message["role"] != "tool"):
        fail(f'message {number} needs a text as its "content"')
    for part in content if isinstance(content, list) and message["role"] == "user" else ():
        if isinstance(part, dict) and part.get("type", "text") != "text":
            fail(f'message {number} has a part of the type "{part["type"]}"; only text is read')
    # Templates differ in the key under which they expect the assistant's reasoning.
    if reasoning := [message[key] for key in REASONING_KEYS if key in message]:
        message["reasoning_content"] = reasoning[0]
        message.setdefault("thinking", reasoning[0])
    return message


def read_tools(tools: Any) -> list[Any] | None:
    """Data sets often keep the list as a string of JSON, so that their column has one type."""
    if isinstance(tools, str):
        with contextlib.suppress(ValueError):
            tools = json.loads(tools or "null")
    if tools is None or (isinstance(tools, list) and all(isinstance(it, dict) for it in tools)):
        return tools
    fail('"tools" must be a list of JSON objects')


def read_chat(path: list[Any], value: Any) -> dict[str, Any]:
    """Returns the template's variables. All but the messages come from the keys beside them."""
    beside: dict[str, Any] = {}
    for step in path:
        beside, value = value if isinstance(value, dict) else {}, value[step]
    items = [{"role": "user", "content": value}] if isinstance(value, str) else value
    messages = [read_message(item, number) for number, item in enumerate(items, 1)]
    while messages and messages[-1]["role"] == "assistant":
        messages.pop()
    if not messages:
        fail("the chat has only the assistant's messages, so nothing is asked")
    system = beside.get("system")
    if system and isinstance(system, str) and system != value and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system})
    options = beside.get("chat_template_kwargs") or {}
    if not isinstance(options, dict):
        fail('"chat_template_kwargs" must be a JSON object')
    fixed = {"tools": read_tools(beside.get("tools")), "add_generation_prompt": True}
    return {"documents": None, **options, **fixed, "messages": messages}


def limit_resources(settings: dict[str, Any]) -> None:
    for kind, most in ((resource.RLIMIT_AS, settings["memory_bytes"]), (resource.RLIMIT_CORE, 0)):
        # This fails only where the limit is lower already.
        with contextlib.suppress(ValueError):
            resource.setrlimit(kind, (most, most))
    # The signal's default action ends the process, even inside one long operation.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.setitimer(signal.ITIMER_PROF, settings["seconds"])


def render(chat: dict[str, Any], settings: dict[str, Any], load: Callable[[str], Any]) -> str:
    sources, subject = settings["sources"], f"the chat template in {settings['file']}"
    name = "tool_use" if chat["tools"] is not None and "tool_use" in sources else "default"
    if name not in sources:
        fail(f"{subject} is only for chats that have tools")
    # Many templates pass over a message in silence if they do not know its role.
    for role in (message["role"] for message in chat["messages"]):
        if role not in COMMON_ROLES and f'"{role}"' not in sources[name].replace("'", '"'):
            fail(f'{subject} does not know the role "{role}"; use system, user, assistant or tool')
    random.seed(0)
    try:
        return str(load(sources[name]).render({**settings["special_tokens"], **chat}))
    except RefusalError as error:
        fail(f"{subject} refuses this chat: {error}")
    except jinja2.TemplateSyntaxError as error:
        fail(f"{subject} is not valid Jinja: line {error.lineno}: {error.message}")
    except MemoryError:
        fail(f"{subject} takes more than the limit of {settings['memory_bytes']} bytes of memory")
    except Exception as error:
        fail(f"{subject} fails on this chat: {type(error).__name__}: {error}")


def main() -> None:
    settings = json.loads(sys.stdin.buffer.readline())
    load = functools.lru_cache(make_environment().from_string)
    limit_resources(settings)
    most, total = settings["chat_bytes"], 0
    for line in sys.stdin.buffer:
        text = render(read_chat(*json.loads(line)), settings, load)
        size = len(text[: most + 1].encode(errors="replace"))
        total += size
        if size > most:
            fail(f"the rendered chat is longer than the limit of {most} bytes")
        if total > settings["total_bytes"]:
            fail(
                f"takes the rendered chats past the limit of {settings['total_bytes']} bytes; "
                "take fewer with max_prompts or --max-prompts"
            )
        reply(text)


if __name__ == "__main__":
    main()
