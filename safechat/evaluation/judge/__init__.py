"""What `safechat eval judge` measures, all through `check_batch` as a user would call it."""
