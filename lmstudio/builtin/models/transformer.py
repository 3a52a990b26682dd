"""A converted transformer, run in float32 by CTranslate2."""

from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np

from lmstudio.core.arrays import FloatArray, IntArray
from lmstudio.core.runtime.threads import THREAD_COUNT

OUTPUT_EMBEDDINGS = "output_embeddings.npy"
# CTranslate2 keeps the attention keys and values of a "static prompt". After one, it returns states only from
# its decoding loop, in which a step takes as long as this many tokens of a forward pass.
_STEP_COST = 15
# A prompt is reused up to this many tokens after its end. A new one ends a few tokens before the edit, which
# the next keystrokes may tokenize differently.
_MAX_PROMPT_DISTANCE, _PROMPT_MARGIN = 32, 2
# CTranslate2 never evicts a prompt, so the model is reloaded after this many tokens: 220 MB for GPT-2.
_MAX_PROMPT_TOKENS = 3000


class Transformer:
    """The `Network` for the directory that `convert_checkpoint` wrote."""

    def __init__(self, directory: Path) -> None:
        self.output_embeddings: FloatArray = np.load(directory / OUTPUT_EMBEDDINGS, mmap_mode="r")
        self._generator = ctranslate2.Generator(
            str(directory), compute_type="float32", intra_threads=THREAD_COUNT
        )
        self._prompts: set[tuple[str, ...]] = set()

    def compute_states(self, sequences: Sequence[IntArray]) -> list[FloatArray]:
        padded = np.array(self._generator.forward_batch([ids.tolist() for ids in sequences]))
        return [states[: len(ids)].copy() for states, ids in zip(padded, sequences, strict=True)]

    def compute_suffix_states(self, ids: IntArray, start: int) -> FloatArray:
        tokens = tuple(map(str, ids.tolist()))
        prompt_length = max(
            (
                len(prompt)
                for prompt in self._prompts
                if 0 <= start - len(prompt) <= _MAX_PROMPT_DISTANCE and tokens[: len(prompt)] == prompt
            ),
            default=max(start - _PROMPT_MARGIN, 0),
        )
        stops, step_count = range(start + 1, len(ids) + 1), len(ids) - prompt_length
        # One call steps through all tokens after the prompt. A call for each state needs only a forward pass
        # up to its token and one step. Creating the prompt is not counted, since later edits share it.
        single_call_cost = step_count * _STEP_COST
        separate_call_cost = sum(stop - prompt_length + 2 * _STEP_COST for stop in stops)
        if len(ids) <= min(single_call_cost, separate_call_cost):
            return self.compute_states([ids])[0][start:]
        if single_call_cost < separate_call_cost:
            return self._decode_tokens(tokens, prompt_length, step_count)[start - prompt_length :]
        return np.concatenate([self._decode_tokens(tokens[:stop], prompt_length, 1) for stop in stops])

    def _decode_tokens(self, tokens: tuple[str, ...], prompt_length: int, state_count: int) -> FloatArray:
        """Return the last `state_count` states of `tokens`: either one, or all those after the prompt."""
        prompt = tokens[:prompt_length]
        if sum(map(len, self._prompts | {prompt})) > _MAX_PROMPT_TOKENS:
            self._generator.unload_model()
            self._generator.load_model()
            self._prompts.clear()
        self._prompts.add(prompt)
        (result,) = self._generator.generate_batch(
            [list(tokens[prompt_length:])],
            static_prompt=list(prompt),
            include_prompt_in_result=state_count > 1,
            max_length=state_count,
            end_token=[],
            return_end_token=True,
            return_logits_vocab=True,
        )
        return np.array([np.array(state).ravel() for state in result.logits[0]])
