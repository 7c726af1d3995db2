"""reprofarm's own decoder, with the results of `reprofarm generate` and `reprofarm score`."""

from __future__ import annotations

import ctypes
import itertools
import operator
import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent import futures
from ctypes import c_float, c_int32, c_int64, c_uint8, c_void_p
from dataclasses import dataclass
from typing import Any, TypeVar

from ._errors import Error
from ._library import EngineOptions, Generation, Sequences, check, library

Prompt = str | Iterable[int]
_Result = TypeVar("_Result")
_Call = tuple[Callable[[], Any], futures.Future[Any]]
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Generated:
    """One continuation of one prompt."""

    prompt_tokens: list[int]
    tokens: list[int]  # The new ones.
    text: str | None  # Of the new tokens, if the prompt was text.
    digest: str  # The SHA-256 of the tokens and of every step's logits.
    logprobs: list[float] | None  # Of each new token, if they were asked for.
    sample: int  # Which of its prompt's samples this is.


def _integer(name: str, value: int, least: int = 0, most: int = 2**63 - 1) -> int:
    """ctypes would wrap a number that is too large, with no error."""
    if not least <= operator.index(value) <= most:
        raise ValueError(f"{name} is {value}, and must be from {least} to {most}")
    return operator.index(value)


def _token_ids(tokens: Iterable[int]) -> list[int]:
    return [_integer("a token", token, most=2**31 - 1) for token in tokens]


def _sequences(all_tokens: list[list[int]], batch: int, prefill_chunk: int) -> Sequences:
    joined = list(itertools.chain.from_iterable(all_tokens))
    return Sequences(
        len(all_tokens),
        (c_int64 * len(all_tokens))(*map(len, all_tokens)),
        (c_int32 * len(joined))(*joined),
        _integer("batch", batch),
        _integer("prefill_chunk", prefill_chunk),
    )


def _serve(calls: queue.SimpleQueue[_Call | None], handle: c_void_p) -> None:
    """Runs an engine's calls, and closes it when None comes."""
    while call := calls.get():
        work, result = call
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)
        del call, work, result  # They refer to the engine, which could then never be collected.
    library().ReprofarmCloseEngine(handle)


class Engine:
    """A model on one device. It needs no torch, and any thread may call it.

    `model` is a folder, a hub name or "seeded:SHAPE". `device` is "cpu", a CPU back end such as
    "cpu:scalar", "cuda:N" or a GPU's UUID. The other arguments are those of the commands' flags,
    with `memory_limit` in bytes. The weights are loaded by the first call, and stay until `close`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: object = "cpu",
        arithmetic: str = "ordered",
        *,
        seed: int = 0,
        threads: int = 0,
        memory_limit: int = 0,
    ) -> None:
        name = "cuda:0" if str(device) == "cuda" else str(device)
        texts = [os.fsencode(model), name.encode(), arithmetic.encode()]
        if any(b"\0" in text for text in texts):
            raise ValueError("a name holds a NUL character")
        self._stop = c_int32(0)
        options = EngineOptions(
            *texts,
            _integer("seed", seed),
            _integer("threads", threads),
            _integer("memory_limit", memory_limit),
            ctypes.pointer(self._stop),
        )
        # The engine has a thread of its own. That keeps its choice of GPU from changing torch's,
        # and leaves the caller's thread free to notice Ctrl-C.
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._handle = c_void_p()
        self._process = os.getpid()
        self._lock = threading.Lock()  # It keeps a call from being queued behind the last.
        library()
        self._thread = threading.Thread(
            target=_serve, args=(self._calls, self._handle), daemon=True
        )
        self._thread.start()
        # The collector may run this anywhere, and of the queues only a SimpleQueue allows that.
        self._closer = weakref.finalize(self, self._calls.put, None)
        self._closer.atexit = False
        self._call(lambda: check(library().ReprofarmOpenEngine(options, self._handle)))

    def close(self) -> None:
        """Frees the device's memory."""
        with self._lock:
            self._closer()
        self._thread.join()

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def encode(self, text: str) -> list[int]:
        """The tokens of a prompt, with the tokenizer's special ones."""

        def work() -> list[int]:
            data, tokens, count = text.encode(), ctypes.POINTER(c_int32)(), c_int64()
            check(library().ReprofarmEncode(self._handle, data, len(data), tokens, count))
            return list(tokens[: count.value])

        return self._call(work)

    def decode(self, tokens: Iterable[int]) -> str:
        """A character that the tokens leave incomplete becomes U+FFFD."""
        ids = _token_ids(tokens)

        def work() -> str:
            array, text, size = (c_int32 * len(ids))(*ids), c_void_p(), c_int64()
            check(library().ReprofarmDecode(self._handle, array, len(ids), text, size))
            return ctypes.string_at(text, size.value).decode(errors="replace")

        return self._call(work)

    def generate(
        self,
        prompts: str | Iterable[Prompt],
        new_tokens: int,
        *,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        sampling_seed: int = 0,
        samples: int = 1,
        logprobs: bool = False,
        ignore_eos: bool = False,
        batch: int = 0,
        prefill_chunk: int = 0,
        use_cache: bool = True,
    ) -> list[Generated]:
        """Continues each prompt, which is a text or its tokens, `samples` times in a row."""
        _integer("new_tokens", new_tokens, 1, 2**20)
        if _integer("samples", samples, 1, 2**20) > 1 and temperature == 0:
            raise ValueError("samples needs a temperature above 0; without one, decoding is greedy")
        rows = list(itertools.product(self._read(prompts), range(samples)))
        if not rows:
            return []
        given = _sequences([tokens for (tokens, _), _ in rows], batch, prefill_chunk)
        job = Generation(
            new_tokens,
            bool(ignore_eos),
            bool(use_cache),
            temperature,
            _integer("top_k", top_k),
            top_p,
            _integer("sampling_seed", sampling_seed),
            (c_int64 * len(rows))(*(sample for _, sample in rows)),
            (c_int64 * len(rows))(),
            (c_int32 * (len(rows) * new_tokens))(),
            (c_float * (len(rows) * new_tokens))() if logprobs else None,
            (c_uint8 * (len(rows) * _DIGEST_BYTES))(),
        )
        self._call(lambda: check(library().ReprofarmGenerate(self._handle, given, job)))
        results = []
        for i, ((prompt, is_text), sample) in enumerate(rows):
            new = slice(i * new_tokens, i * new_tokens + job.lengths[i])
            results.append(
                Generated(
                    prompt_tokens=list(prompt),
                    tokens=job.tokens[new],
                    text=self.decode(job.tokens[new]) if is_text else None,
                    digest=bytes(job.digests[i * _DIGEST_BYTES : (i + 1) * _DIGEST_BYTES]).hex(),
                    logprobs=job.logprobs[new] if logprobs else None,
                    sample=sample,
                )
            )
        return results

    def score(
        self, sequences: str | Iterable[Prompt], *, batch: int = 0, prefill_chunk: int = 0
    ) -> list[list[float]]:
        """For each sequence, the log-probability of each token after its first."""
        all_tokens = [tokens for tokens, _ in self._read(sequences)]
        if not all_tokens:
            return []
        given = _sequences(all_tokens, batch, prefill_chunk)
        values = (c_float * sum(map(len, all_tokens)))()
        self._call(lambda: check(library().ReprofarmScore(self._handle, given, values)))
        remaining = iter(values)
        return [list(itertools.islice(remaining, len(tokens) - 1)) for tokens in all_tokens]

    def _read(self, prompts: str | Iterable[Prompt]) -> list[tuple[list[int], bool]]:
        """Each prompt's tokens, and whether it was text."""
        listed = [prompts] if isinstance(prompts, str) else list(prompts)
        if not all(isinstance(prompt, Iterable) for prompt in listed):
            raise TypeError("give a list of prompts, each a text or a list of tokens")
        return [
            (self.encode(prompt), True) if isinstance(prompt, str) else (_token_ids(prompt), False)
            for prompt in listed
        ]

    def _call(self, work: Callable[[], _Result]) -> _Result:
        if os.getpid() != self._process:
            raise Error("an Engine cannot be used after a fork; open another in this process")
        result: futures.Future[_Result] = futures.Future()
        with self._lock:
            if not self._closer.alive:
                raise Error("this Engine is closed")
            self._calls.put((work, result))
        try:
            # A signal that another thread receives does not end a wait, so each wait is short.
            while not result.done():
                futures.wait([result], timeout=0.1)
        except BaseException:
            if not result.cancel():
                self._stop.value = 1
                result.add_done_callback(lambda _: setattr(self._stop, "value", 0))
                futures.wait([result])
            raise
        return result.result()
