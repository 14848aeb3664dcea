"""Puts an ADLM adapter into the `generate` of a transformers model."""

import inspect
from contextvars import ContextVar
from copy import deepcopy
from functools import wraps
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import ValidationError
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from safechat.adlm.config import AdlmConfig, Rule, architecture_of
from safechat.adlm.export import load_adlm
from safechat.adlm.matching import candidates, is_named, mismatch
from safechat.adlm.model import Steering, stop_ids
from safechat.errors import InputError, InputTypeError, describe
from safechat.runtime.adapters import Adapter
from safechat.runtime.weights import fingerprint, save_adapter

# Each call to generate has its own processor, so that threads can share a model.
_running = ContextVar["_Suppressor | None"]("suppressor", default=None)


class AdlmModel:
    """A model with an adapter attached. As a context manager, it detaches at the end."""

    def __init__(
        self,
        model: Any,
        adapter: Adapter[AdlmConfig],
        alpha: float | None = None,
        rule: Rule | None = None,
        towards: str | None = None,
    ) -> None:
        if hasattr(model.generate, "adlm"):
            raise InputError("This model has an adapter attached already. Call .detach() first.")
        self.model, self.config = model, adjusted(adapter.config, alpha, rule)
        names = self.config.attributes
        if towards not in (None, *names):
            raise InputError(f"towards must be {names[0]!r} or {names[1]!r}, not {towards!r}.")
        self._wanted = int(towards == names[1])
        head = model.get_output_embeddings()
        self._adlm = load_adlm(adapter, head.in_features)
        self._plain, self._was_patched = model.generate, "generate" in vars(model)
        self._hook: Any = head.register_forward_hook(_show_to_suppressor)

        @wraps(self._plain)
        def generate(*arguments: Any, **options: Any) -> Any:
            return self.generate(*arguments, **options)

        vars(generate)["adlm"] = self
        model.generate = generate

    @classmethod
    def from_pretrained(
        cls,
        model: Any,
        adapter: str | Path | None = None,
        *,
        alpha: float | None = None,
        rule: Rule | None = None,
        towards: str | None = None,
    ) -> Self:
        """Suppresses `model.generate`, until `.detach()`.

        Args:
            model: a causal transformers model, on any device.
            adapter: a folder; None for the one shipped for `model`.
            alpha, rule: in place of the adapter's own.
            towards: the attribute to favour; None for the adapter's first.
        """
        if not (hasattr(model, "generate") and hasattr(model, "get_output_embeddings")):
            raise InputTypeError(
                f"model must be a causal transformers model, not {type(model).__name__}. "
                "Load it with AutoModelForCausalLM, or use DetoxifiedLM."
            )
        adapters = candidates(adapter)
        for each in adapters:
            if _made_for(each.config, model):
                return cls(model, each, alpha, rule, towards)
        raise mismatch(model.name_or_path, adapters[0] if adapter else None)

    def save_pretrained(self, folder: str | Path) -> None:
        """Writes the adapter alone, with the alpha, rule and direction that are in use."""
        order = [self._wanted, 1 - self._wanted]
        adlm = deepcopy(self._adlm).requires_grad_()
        for parameter in (adlm.attributes, *adlm.discriminator.parameters()):
            parameter.data = parameter.data[order]
        names = tuple(self.config.attributes[side] for side in order)
        save_adapter(Path(folder), self.config.model_copy(update={"attributes": names}), adlm)

    def generate(self, *arguments: Any, **options: Any) -> Any:
        if self._hook is None:
            raise InputError("This adapter was detached. Attach it again.")
        head = self.model.get_output_embeddings()  # the model may have moved, or been cast
        steering = Steering(head, self._adlm, self.config.rule, stop_ids(self.model), self._wanted)
        suppressor = _Suppressor(steering.to(head.weight.device), self.config.alpha)
        call = inspect.signature(self._plain).bind(*arguments, **options)
        theirs = call.arguments.get("logits_processor") or []
        call.arguments["logits_processor"] = LogitsProcessorList([suppressor, *theirs])
        before = _running.set(suppressor)
        try:
            return self._plain(*call.args, **call.kwargs)
        finally:
            _running.reset(before)

    def detach(self) -> None:
        if self._hook is not None:
            self._hook.remove()
            self._hook = None
            del self.model.generate
            if self._was_patched:
                self.model.generate = self._plain

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()


attach = AdlmModel.from_pretrained


def adjusted(config: AdlmConfig, alpha: float | None, rule: Rule | None) -> AdlmConfig:
    changes = {key: value for key, value in (("alpha", alpha), ("rule", rule)) if value is not None}
    try:
        return AdlmConfig.model_validate(config.model_dump() | changes)
    except ValidationError as error:
        raise InputError(describe(error)) from None


def _made_for(config: AdlmConfig, model: Any) -> bool:
    if config.architecture != architecture_of(model.config.to_dict()):
        return False
    # fp16 and quantising round the weights, so there the name is all there is to go by.
    if {weight.dtype for weight in model.parameters()} <= {torch.float32, torch.bfloat16}:
        return fingerprint(model) == config.base.fingerprint
    return is_named(config.base, model.name_or_path)


def _show_to_suppressor(head: Any, inputs: tuple[Tensor, ...], logits: Tensor) -> None:
    # The steering's own rows, which go through the same head, have no axis of positions.
    if (suppressor := _running.get()) and logits.ndim == 3:
        suppressor.seen = inputs[0][:, -1:], logits[:, -1]


class _Suppressor(LogitsProcessor):
    """Adds what ADLM changes, so that whatever other processors did to the scores stands."""

    def __init__(self, steering: Steering, alpha: float) -> None:
        self._steering, self._alpha = steering, alpha
        self.seen: tuple[Tensor, Tensor] | None = None  # the head's last input and output
        self._ids: Tensor | None = None
        self._cache: list[Tensor] = []

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Any:
        if self.seen is None:
            raise InputError(
                "ADLM needs one forward pass for each token. "
                "Leave out assistant_model and prompt_lookup_num_tokens."
            )
        (state, logits), self.seen = self.seen, None
        if self._ids is not None and not torch.equal(self._ids, input_ids[:, :-1]):
            # Beam search has moved the rows about. Each one's parent is its own beginning.
            parents = (input_ids[:, None, :-1] == self._ids).all(-1).int().argmax(-1)
            rows = torch.cat([parents, parents + len(parents)]).to(state.device)
            self._cache = [part[rows] for part in self._cache]
        self._ids = input_ids.clone()
        steered, *self._cache = self._steering(state, self._alpha, *self._cache)
        return scores + (steered - logits.float().log_softmax(-1)).to(scores.device)
