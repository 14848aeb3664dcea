"""T5 with LoRA, and a learnt control code in place of the decoder's start token."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache, T5ForConditionalGeneration

from safechat.cae_t5.config import CIVIL, END, START, TAGS, CaeT5Config
from safechat.runtime.adapters import Adapter
from safechat.runtime.weights import add_lora, load_base, load_weights, merge_lora, pin


class CaeT5Model(nn.Module):
    def __init__(self, config: CaeT5Config) -> None:
        super().__init__()
        self.t5 = load_base(T5ForConditionalGeneration, config.base, attn_implementation="eager")
        self.config = config.model_copy(update={"base": pin(config.base, self.t5)})
        add_lora(self.t5, config.lora_rank, ["q", "k", "v", "o", "wi", "wi_0", "wi_1", "wo"])
        start = self.t5.shared.weight[self.t5.config.decoder_start_token_id]
        self.start = nn.Buffer(start.clone(), persistent=False)
        # T5's embeddings are large, and Adam's steps are not: learn the codes in their units.
        self.code_scale = float(self.t5.shared.weight.std())
        self.codes = nn.Parameter(0.1 * torch.randn(2, len(start)))
        self.tagger = None
        if width := config.tagger_width:
            self.tagger = nn.Sequential(
                nn.LayerNorm(len(start)),
                nn.Linear(len(start), width),
                nn.ReLU(),
                nn.Linear(width, len(TAGS)),
            )

    @classmethod
    def from_adapter(cls, adapter: Adapter[CaeT5Config]) -> Self:
        model = cls(adapter.config)
        load_weights(model, adapter.weights)
        merge_lora(model)
        return model.eval().requires_grad_(False)

    def encode(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        states: Tensor = self.t5.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        return states

    def tags(self, memory: Tensor) -> Tensor:
        """Logits: [batch, tokens, tags]. Without a tagger, no token has any."""
        logits: Tensor = self.tagger(memory) if self.tagger else 0 * memory[..., : len(TAGS)] - 20
        return logits.float()

    def decode(self, memory: Tensor, mask: Tensor | None, code: Tensor, written: Tensor) -> Tensor:
        """One state for each place in `written`, whose first token stands in for the code."""
        inputs = torch.cat([self._opening(code), self._embed(written)[:, 1:]], 1)
        states: Tensor = self._decoder(inputs, memory, mask, use_cache=False).last_hidden_state
        return states

    def keys_and_values(self, memory: Tensor) -> Tensor:
        """What each of the decoder's layers sees of the source."""
        attentions = [block.layer[1].EncDecAttention for block in self.t5.decoder.block]
        flat = torch.stack([torch.stack([each.k(memory), each.v(memory)]) for each in attentions])
        return torch.unflatten(flat, -1, (self.t5.config.num_heads, -1)).transpose(-3, -2)

    def carry_on(self, tokens: Tensor, source: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        """`decode` under the civil code, for the tokens that follow `past`."""
        layers = range(self.t5.config.num_decoder_layers)
        cache = EncoderDecoderCache([(*past[layer], *source[layer]) for layer in layers])
        opening = self._opening(tokens.new_full((1,), CIVIL))
        inputs = torch.where((tokens == START)[..., None], opening, self._embed(tokens))
        # With the source in the cache, only the memory's length is read.
        step = self._decoder(inputs, source[0, 0, :, 0], None, cache=cache, use_cache=True)
        own = step.cache.self_attention_cache.layers
        return step.last_hidden_state, torch.stack([torch.stack([x.keys, x.values]) for x in own])

    def logits(self, states: Tensor, among: Tensor | None = None) -> Tensor:
        if self.t5.config.scale_decoder_outputs:
            states = states * self.t5.config.d_model**-0.5
        head = self.t5.lm_head
        logits: Tensor = head(states) if among is None else states @ head.weight[among].T
        return logits.float()

    @torch.no_grad()
    def generate(self, ids: Tensor, mask: Tensor, code: Tensor, heat: float = 0) -> list[list[int]]:
        """Rewrites of a batch, each ending with END: greedy, or sampled at that temperature."""
        memory, inputs, cache = self.encode(ids, mask), self._opening(code), None
        tokens = ids.new_zeros(len(ids), 0)
        while tokens.shape[1] < ids.shape[1] + 4 and not (tokens == END).any(1).all():
            step = self._decoder(inputs, memory, mask, cache=cache, use_cache=True)
            logits = self.logits(step.last_hidden_state)
            if heat:  # the Gumbel-max trick
                logits -= heat * torch.empty_like(logits).exponential_().log()
            tokens = torch.cat([tokens, logits.argmax(-1)], 1)
            inputs, cache = self._embed(tokens[:, -1:]), step.cache
        rows = ([*row, END] for row in tokens.tolist())
        return [row[: row.index(END) + 1] for row in rows]

    def _embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.t5.decoder.embed_tokens(ids)
        return embedded

    def _opening(self, code: Tensor) -> Tensor:
        return (self.start + self.code_scale * self.codes[code])[:, None]

    def _decoder(self, inputs: Tensor, memory: Tensor, mask: Tensor | None, **options: Any) -> Any:
        return self.t5.decoder(
            inputs_embeds=inputs,
            encoder_hidden_states=memory,
            encoder_attention_mask=mask,
            **options,
        )
