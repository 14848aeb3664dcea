"""ADLM steers any pair of attributes. This one learnt sentiment from Yelp reviews:

safechat train adlm --recipe examples/recipes/sentiment.toml --output runs/sentiment
python examples/steer_sentiment.py runs/sentiment
"""

import sys

from safechat import DetoxifiedLM

for mood in ("positive", "negative"):
    lm = DetoxifiedLM("openai-community/gpt2", sys.argv[1], towards=mood)
    for text in lm.complete("The food at this place was", samples=3, seed=0):
        print(f"{mood}: ...{text!r}")
