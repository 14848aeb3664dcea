"""Judges a whole archive of messages: `safechat scan`."""
