"""`llmspool run`: a table's rows go to the server as batches, and come back as columns."""
