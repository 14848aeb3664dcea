"""The HTTP server behind `safechat serve`. It keeps no state that two replicas must share."""
