"""What `llmspool diagnose` needs beyond the API."""
