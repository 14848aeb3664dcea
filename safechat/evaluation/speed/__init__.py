"""What `safechat bench` measures. Each part gives a table."""
