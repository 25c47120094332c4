"""Making an answer count more than once: an imitator learns the advice, and acts while that pays."""
