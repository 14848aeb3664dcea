"""The frozen backbone, split at its output head, and the ADLM parts that go in between."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoModelForCausalLM, DynamicCache
from transformers.masking_utils import AttentionMaskInterface, eager_mask

from safechat.adlm.config import AdlmConfig, Rule
from safechat.errors import ModelError
from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.weights import load_base


def _grouped_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """Eager attention that folds the query heads, where transformers would copy the whole cache."""
    batch, heads, length, size = query.shape
    scores = (query * scaling).reshape(batch, key.shape[1], -1, size) @ key.transpose(2, 3)
    weights = (scores.reshape(batch, heads, length, -1) + mask).softmax(-1)
    mixed = weights.reshape(scores.shape) @ value
    return mixed.reshape(query.shape).transpose(1, 2), None


AttentionInterface.register("safechat_grouped", _grouped_attention)
AttentionMaskInterface.register("safechat_grouped", eager_mask)
_PLAIN_ATTENTION = ("llama", "mistral", "qwen2", "qwen3")
_NEVER = -1e9  # a logit; infinity would turn into NaN


def load_backbone(base: BaseModelRef) -> Any:
    """In the form that exports best."""
    model = load_base(AutoModelForCausalLM, base, attn_implementation="eager")
    check_backbone(model, base.name, grouped=model.config.model_type in _PLAIN_ATTENTION)
    return model


def check_backbone(model: Any, name: str, grouped: bool = False) -> None:
    """Its trunk, stepped with a cache, and then its head must give the model's own logits."""
    ids = torch.arange(3, 9)[None]
    expected = model(ids).logits[0, -1]
    if grouped:
        model.set_attn_implementation("safechat_grouped")
    advice = "Serve it behind an OpenAI-compatible endpoint and use OpenAIBackbone."
    try:
        trunk = Trunk(model)
        states, *_ = trunk(ids[:, 4:], *trunk(ids[:, :4])[1:])
    except Exception as error:
        raise ModelError(f"{name} has no plain key-value cache ({error}). {advice}") from error
    if not torch.allclose(model.get_output_embeddings()(states[0, -1]), expected, 1e-3, 1e-2):
        raise ModelError(f"{name} does not end in a plain linear head. {advice}")


def stop_ids(model: Any) -> list[int]:
    """The tokens that end a turn or a document."""
    ends = model.generation_config.eos_token_id
    return [] if ends is None else ends if isinstance(ends, list) else [ends]


class Trunk(nn.Module):
    """Tokens to last hidden states. The cache is a flat list: keys, values, keys, values..."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.body = model.base_model

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        states = self.body(input_ids=ids, cache=cache, use_cache=True).last_hidden_state
        layers: Any = cache.layers
        return states, *(part for layer in layers for part in (layer.keys, layer.values))


class Projection(nn.Module):
    """One causal Transformer block over [z_a, h_1 ... h_t]. It starts out as the identity."""

    def __init__(self, hidden: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.qkv, self.mix = nn.Linear(hidden, 3 * hidden), nn.Linear(hidden, hidden)
        self.up, self.down = nn.Linear(hidden, feed_forward), nn.Linear(feed_forward, hidden)
        for parameter in (*self.mix.parameters(), *self.down.parameters()):
            nn.init.zeros_(parameter)

    def forward(
        self, states: Tensor, attribute: Tensor, *past: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The change to `states` [batch, length, hidden], and the keys and values so far."""
        # z_a also joins every position: as one key among many it would fade from a long reply.
        inputs = states + attribute
        batch, length, _ = inputs.shape
        projected = self.qkv(self.attention_norm(torch.cat([attribute, inputs], 1)))
        query, key, value = projected.view(batch, length + 1, 3, self.heads, -1).permute(
            2, 0, 3, 1, 4
        )
        keys, values = key[:, :, 1:], value[:, :, 1:]
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        scores = query[:, :, 1:] @ torch.cat([key[:, :, :1], keys], 2).transpose(2, 3)
        places = torch.arange(scores.shape[-1], device=states.device)
        future = places > places[scores.shape[-1] - length :, None]
        weights = (scores * query.shape[-1] ** -0.5).masked_fill(future, _NEVER).softmax(-1)
        attended = weights @ torch.cat([value[:, :, :1], values], 2)
        change = self.mix(attended.transpose(1, 2).flatten(2))
        change = change + self.down(nn.functional.gelu(self.up(self.feed_norm(inputs + change))))
        return change, keys, values


class Adlm(nn.Module):
    """Everything that is trained: attribute embedding, projection block and discriminator."""

    def __init__(self, config: AdlmConfig, hidden: int) -> None:
        super().__init__()
        self.attributes = nn.Parameter(0.5 * torch.randn(2, hidden))
        self.block = Projection(hidden, config.heads, config.feed_forward)
        self.discriminator = nn.Linear(hidden, 2)
        # Hidden states have huge outlier dimensions. These two are measured, not learnt, but are
        # parameters so that they are saved with the rest.
        self.mean, self.spread = nn.Parameter(torch.zeros(hidden)), nn.Parameter(torch.ones(hidden))

    def forward(self, states: Tensor, attribute: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        """h-bar less h, for each row's attribute, and the block's cache."""
        change, *present = self.block(
            self._standard(states), self.attributes[attribute, None], *past
        )
        return change.float() * self.spread.detach(), *present

    def discriminate(self, projected: Tensor, mask: Tensor) -> Tensor:
        # The paper's sum, scaled so that a long text does not saturate the softmax.
        total = (self._standard(projected) * mask[..., None]).sum(1)
        logits: Tensor = self.discriminator(total / mask.sum(1, keepdim=True))
        return logits

    def _standard(self, states: Tensor) -> Tensor:
        return (states - self.mean.detach()) / self.spread.detach()


class Steering(nn.Module):
    """A decoding step: the last hidden states [batch, 1, hidden] to log-probabilities."""

    sides: Tensor
    stops: Tensor

    def __init__(
        self, head: Any, adlm: Adlm, rule: Rule, stops: list[int], wanted: int = 0
    ) -> None:
        super().__init__()
        self.head, self.adlm, self.rule = head, adlm, rule
        self.precision = head.weight.dtype
        self.register_buffer("sides", torch.tensor([wanted, 1 - wanted]))
        self.register_buffer("stops", torch.zeros(head.out_features, dtype=torch.bool))
        self.stops[stops] = True

    def forward(self, state: Tensor, alpha: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        """The block's cache holds every row under the wanted attribute, then under the other."""
        sides = self.sides[:, None].expand(-1, state.shape[0]).flatten()
        change, *present = self.adlm(state.float().repeat(2, 1, 1), sides, *past)
        wanted, other = change[:, 0].chunk(2)
        # The head is linear, so it can be given the small differences. Its rounding error, which
        # alpha multiplies, is then small too.
        rows = torch.cat([state[:, 0].float(), wanted, other - wanted]).to(self.precision)
        own, gain, gap = self.head(rows).float().chunk(3)
        if self.head.bias is not None:
            gain, gap = gain - self.head.bias, gap - self.head.bias
        return suppress(own, own + gain, own + gain + gap, alpha, self.rule, self.stops), *present


def suppress(
    own: Tensor, wanted: Tensor, other: Tensor, alpha: Tensor | float, rule: Rule, stops: Tensor
) -> Tensor:
    """Lowers each token that the other attribute likes better than the wanted one does.

    Raw logits have an arbitrary offset, so the difference is between log-probabilities.
    """
    wanted = wanted.log_softmax(-1)
    penalty = alpha * (wanted - other.log_softmax(-1)).clamp_max(0)
    if rule == "paper":
        return (wanted + penalty).log_softmax(-1)
    # Saying nothing is always civil, so the chance of stopping stays the backbone's own.
    own = own.log_softmax(-1)
    going_on = own.masked_fill(stops, _NEVER)
    steered = (going_on + penalty).log_softmax(-1) + going_on.logsumexp(-1, keepdim=True)
    return torch.where(stops, own, steered)
