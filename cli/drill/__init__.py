"""`llmspool drill`: injects real faults into a throwaway stack, and checks that the promises held."""
