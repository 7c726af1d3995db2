"""Writes tokenizer.json and expected.json in tests/data/chats, with transformers.

Each folder in models/ has the chat files of one imagined model. expected.json has the token ids
that transformers gives for chats.jsonl under each of them, and under SmolLM2's real files.
"""

import datetime
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast

DATA = Path(__file__).resolve().parents[1] / "data" / "chats"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PINNED_DATE = datetime.datetime(2024, 7, 26)


def write_tokenizer() -> None:
    """Each byte is a token. The tokens that go around a plain prompt must not go around a chat."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<turn>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 256), ("</s>", 257)]
    )
    tokenizer.save(str(DATA / "tokenizer.json"), pretty=False)


def load_imagined(model: Path) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(model, folder, dirs_exist_ok=True)
        shutil.copy(DATA / "tokenizer.json", folder)
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    # In transformers, only the processor of a multimodal model reads this file.
    if (file := model / "chat_template.json").exists():
        tokenizer.chat_template = json.loads(file.read_text())["chat_template"]
    return tokenizer


def token_ids(tokenizer: Any, record: dict[str, Any]) -> str:
    """Returns the ids as `reprofarm tokenize` prints them."""
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = PINNED_DATE
        encoding = tokenizer.apply_chat_template(
            record["messages"],
            tools=record.get("tools"),
            add_generation_prompt=True,
            **record.get("chat_template_kwargs", {}),
        )
    return ",".join(map(str, encoding["input_ids"]))


def main() -> None:
    write_tokenizer()
    records = [json.loads(line) for line in (DATA / "chats.jsonl").read_text().splitlines()]
    loaded = {model.name: load_imagined(model) for model in sorted((DATA / "models").iterdir())}
    loaded[REAL_MODEL] = AutoTokenizer.from_pretrained(REAL_MODEL)
    expected = {name: [token_ids(it, record) for record in records] for name, it in loaded.items()}
    (DATA / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
