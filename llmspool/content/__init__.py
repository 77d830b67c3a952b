"""Content kept outside PostgreSQL: large requests and answers, and objects that a submission refers to."""
