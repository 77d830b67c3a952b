DEFAULT_TENANT = "default"
# Owns the unreadable messages, which could be anyone's. It has no keys.
SYSTEM_TENANT = "system"
