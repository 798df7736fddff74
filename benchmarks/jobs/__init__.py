"""The jobs that are timed, written on the public interface as a user would write them."""
