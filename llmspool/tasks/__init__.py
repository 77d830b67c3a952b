"""Model calls that clients hand over."""
