"""The public corpora used for training and evaluation. Using safechat needs none of them."""
