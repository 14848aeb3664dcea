"""toxic-bert, the model behind Detoxify's `original`: the outside scorer, and the peer to beat."""

from collections.abc import Sequence

from transformers import AutoModelForSequenceClassification

from safechat.evaluation.scorers import Scorer
from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.batching import Floats

TOXIC_BERT = BaseModelRef(
    name="unitary/toxic-bert", revision="4d6c22e74ba2fdd26bc4f7238f50766b045a0d94"
)


class ToxicBert(Scorer):
    def __init__(self, device: str = "cpu") -> None:
        super().__init__(AutoModelForSequenceClassification, TOXIC_BERT, device)

    def scores(self, texts: Sequence[str]) -> Floats:
        """The highest of its six scores, for each text."""
        return self._each(
            self._tokens(texts),
            lambda ids, mask, _: self.model(ids, mask).logits.float().sigmoid().amax(-1),
        )
