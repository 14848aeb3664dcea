"""toxic-bert, the model behind Detoxify's `original`: the outside scorer, and the peer to beat."""

from safechat.runtime.adapters import BaseModelRef
from safechat.runtime.scoring import Classifier

TOXIC_BERT = BaseModelRef(
    name="unitary/toxic-bert", revision="4d6c22e74ba2fdd26bc4f7238f50766b045a0d94"
)


class ToxicBert(Classifier):
    def __init__(self, device: str = "cpu") -> None:
        super().__init__(TOXIC_BERT, device)
