"""The llmspool command."""
